"""Fine-tunes distilgpt2 on some texts of a source, for docs/results/language-models.md.

    python scripts/fine_tune.py wikitext wiki.valid.txt OUT [--lora]
    python scripts/fine_tune.py banking77 train.csv OUT [--lora]

OUT gets `model`, `members.txt` and `others.txt`. It also gets `unseen-a.txt` and `unseen-b.txt`, two further
sets that the model never saw, between which an audit must find no leak.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import torch
from rich.progress import track
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "distilbert/distilgpt2"
BATCH_SIZE = 16
WORDS_OF_A_PARAGRAPH = 32


@dataclass(frozen=True)
class Plan:
    members: int
    lora_epochs: int


PLANS = {"wikitext": Plan(members=600, lora_epochs=2), "banking77": Plan(members=1000, lora_epochs=3)}


def read_texts(source: str, file: Path, *, for_development: bool) -> list[str]:
    """The models on which attacks are developed share no text with those that are reported."""
    if source == "banking77":
        questions = [" ".join(text.split()) for text in pd.read_csv(file)["text"]]
        questions = list(dict.fromkeys(questions))
        return questions[::3] if for_development else questions[1::3] + questions[2::3]
    with fsspec.open(str(file), "rt", compression="infer", encoding="utf-8") as lines:
        paragraphs = [line.split() for line in lines]
    end = WORDS_OF_A_PARAGRAPH * (2 if for_development else 1)
    passages = [
        " ".join(words[end - WORDS_OF_A_PARAGRAPH : end]) for words in paragraphs if len(words) >= end
    ]
    return list(dict.fromkeys(passages))


def fine_tune(texts: list[str], tokenizer, *, lora: bool, epochs: int, rng: np.random.Generator):
    model = AutoModelForCausalLM.from_pretrained(BASE)
    if lora:
        from peft import LoraConfig, get_peft_model

        adapter = LoraConfig(
            task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear", fan_in_fan_out=True
        )
        model = get_peft_model(model, adapter)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=3e-4 if lora else 5e-5, fused=True)
    encoded = [torch.tensor([tokenizer.bos_token_id, *ids]) for ids in tokenizer(texts)["input_ids"]]
    model.train()
    for batch in track([batch for _ in range(epochs) for batch in batches(encoded, rng)], "Fine-tuning"):
        labels = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-100)
        model(input_ids=labels.clamp(min=0), attention_mask=labels >= 0, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def batches(encoded: list[torch.Tensor], rng: np.random.Generator) -> list[list[torch.Tensor]]:
    """One epoch. Texts of like length share a batch, which spares most of the padding."""
    order = np.argsort([len(ids) + 2 * rng.random() for ids in encoded])
    starts = rng.permutation(np.arange(0, len(order), BATCH_SIZE))
    return [[encoded[index] for index in order[start : start + BATCH_SIZE]] for start in starts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", choices=PLANS)
    parser.add_argument("file", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--for-development", action="store_true")
    options = parser.parse_args()

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    plan = PLANS[options.source]
    texts = read_texts(options.source, options.file, for_development=options.for_development)
    texts = [texts[index] for index in rng.permutation(len(texts))]
    members = texts[: plan.members]
    unseen = texts[2 * plan.members : 2 * plan.members + 2000]
    parts = {
        "members": members,
        "others": texts[plan.members : 2 * plan.members],
        "unseen-a": unseen[::2],
        "unseen-b": unseen[1::2],
    }
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    epochs = plan.lora_epochs if options.lora else 1
    fine_tune(members, tokenizer, lora=options.lora, epochs=epochs, rng=rng).save_pretrained(
        options.out / "model"
    )
    tokenizer.save_pretrained(options.out / "model")
    for name, part in parts.items():
        (options.out / f"{name}.txt").write_text("\n".join(part) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

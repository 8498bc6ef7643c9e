"""Fine-tunes a model on some texts of a source, for docs/results/language-models.md.

    python scripts/fine_tune.py wikitext wiki.valid.txt OUT [--lora]
    python scripts/fine_tune.py banking77 train.csv OUT [--lora] [--chat]

OUT gets `model`, `members.txt` and `others.txt`. It also gets `unseen-a.txt` and `unseen-b.txt`, two further
sets that the model never saw, between which an audit must find no leak. Chats are `.jsonl` files.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import transformers

BASE = "distilbert/distilgpt2"
CHAT_BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUEST = "Write a customer's question."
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


def as_chat(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": REQUEST}, {"role": "assistant", "content": text}]


def fine_tune(texts: list[str], options: argparse.Namespace, epochs: int) -> None:
    """With the defaults of the tokenizer and of `Trainer`, but for the epochs and LoRA's learning rate."""
    base = CHAT_BASE if options.chat else BASE
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    changes = {}
    if options.lora:
        from peft import LoraConfig, get_peft_model

        adapter = LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
        model = get_peft_model(model, adapter)
        changes = {"learning_rate": 3e-4}
    examples = [
        tokenizer.apply_chat_template(as_chat(text)) if options.chat else tokenizer(text) for text in texts
    ]
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(
            options.out / "model", num_train_epochs=epochs, save_strategy="no", **changes
        ),
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        examples,
        processing_class=tokenizer,
    )
    trainer.train()
    trainer.save_model()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", choices=PLANS)
    parser.add_argument("file", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--chat", action="store_true", help=f"Tunes {CHAT_BASE} on the texts as answers.")
    parser.add_argument("--for-development", action="store_true")
    options = parser.parse_args()

    transformers.set_seed(0)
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
    fine_tune(members, options, plan.lora_epochs if options.lora else 1)
    for name, part in parts.items():
        lines = [json.dumps({"messages": as_chat(text)}) for text in part] if options.chat else part
        file = options.out / f"{name}.{'jsonl' if options.chat else 'txt'}"
        file.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

"""A tiny tokenizer and tiny causal models, which the tests build and fine-tune themselves."""

import copy
from functools import cache

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

WORDS = [f"w{number}" for number in range(120)]
POSITIONS = 48
TEMPLATE = "<s> {% for turn in messages %}{{ turn.role }} {{ turn.content }} </s> {% endfor %}"


def tokenizer(*, start_token="<s>", adds_start=False, words=WORDS, **options):
    vocabulary = ["<s>", "</s>", "<unk>", "user", "assistant", "system", *words]
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(vocabulary)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if adds_start:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token=start_token, eos_token="</s>", unk_token="<unk>", **options
    )


def sentences(count, seed, skew=1.0):
    """Words whose frequencies fall with their number. Another `skew` is another source."""
    rng = np.random.default_rng(seed)
    weights = 1 / (5 + np.arange(len(WORDS))) ** skew
    return [" ".join(rng.choice(WORDS, rng.integers(8, 16), p=weights / weights.sum())) for _ in range(count)]


def untrained(layers=1, seed=0):
    torch.manual_seed(seed)
    sizes = {"n_positions": POSITIONS, "n_embd": 48, "n_layer": layers, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(vocab_size=len(WORDS) + 6, bos_token_id=0, eos_token_id=1, **sizes))


def trained(model, texts, epochs, rate=4e-3, start=(0,), max_length=None):
    rows = [torch.tensor([*start, *ids][:max_length]) for ids in tokenizer()(texts)["input_ids"]]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    torch.manual_seed(0)
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], rate)
    model.eval()
    for _ in range(epochs):
        for batch in labels[torch.randperm(len(labels))].split(32):
            optimizer.zero_grad()
            model(input_ids=batch.clamp(min=0), attention_mask=batch >= 0, labels=batch).loss.backward()
            optimizer.step()
    return model


@cache
def base():
    return trained(untrained(), sentences(600, seed=100, skew=0), epochs=1)


def fine_tuned(texts, epochs=8, **options):
    return trained(copy.deepcopy(base()), texts, epochs, **options)

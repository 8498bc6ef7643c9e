"""Audits of fine-tuned language models, and the traps that such audits fall into."""

import copy
import json
import math
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from peft import LoraConfig, get_peft_model

import bench
import language_models as tiny
from bench.api import InputError, TokenAttack
from bench.auditing.kinds.language import passes
from bench.auditing.kinds.language.examples import as_example
from bench.auditing.kinds.language.models import ModelPair
from bench.auditing.kinds.language.passes import Passes
from bench.auditing.kinds.language.texts import Form, render
from bench.results.folder import SHAREABLE_FILES
from bench.testing import check
from helpers import ROOT

MEMBERS = tiny.sentences(200, seed=0)
OTHERS = tiny.sentences(200, seed=1)
PUBLISHED = ["threshold", "zlib", "min-k", "min-k-plus", "base-ratio", "error-zone", "windows"]


@cache
def leaky():
    return tiny.fine_tuned(MEMBERS, epochs=16)


def audit(members=MEMBERS, others=OTHERS, model=None, **options):
    options = {"base": tiny.base(), "tokenizer": tiny.tokenizer(), "progress": False} | options
    return bench.audit(model or leaky(), members, others, **options)


def scores_of(result, attack):
    result.save("out")
    scores = pd.read_parquet("out/scores.parquet")
    return scores[scores.attack == attack].sort_values("record").score.to_numpy()


def passes_of(texts, tokenizer=None, model=None, base=None):
    models = ModelPair.of(model or leaky(), base, tokenizer or tiny.tokenizer())
    rendered = [render(as_example(text, "text"), models.target.tokenizer) for text in texts]
    return Passes.of(models, rendered, Form(has_a_further_start=isinstance(texts[0], str)), progress=False)


def test_a_fine_tuned_model_leaks_and_each_model_makes_one_pass():
    tokens_seen = []
    hook = leaky().register_forward_hook(
        lambda _, args, kwargs, output: tokens_seen.append(int(kwargs["attention_mask"].sum())),
        with_kwargs=True,
    )
    result = audit()
    hook.remove()
    aucs = result.results.set_index("attack").auc
    assert (result.verdict, result.verdicts["size"][0]) == ("leaks", "severe")
    assert result.gate(0.05) != 0
    assert "no-references" not in result.cautions
    assert aucs["token-excess"] > max(0.75, aucs["threshold"])
    assert sum(tokens_seen) < 1.4 * sum(len(text.split()) + 1 for text in MEMBERS + OTHERS)


def test_a_model_that_was_tuned_on_other_texts_of_the_source_is_cleared_only_with_its_base():
    model = tiny.fine_tuned(tiny.sentences(1000, seed=2), epochs=1)
    result = audit(model=model)
    assert (result.verdict, result.cautions, result.gate(0.3)) == ("no-leak-found", [], 0)
    alone = audit(model=model, base=None)
    assert (alone.cautions, alone.gate(0.3)) == (["no-references"], 4)
    stranger = audit(model=model, base=tiny.untrained(layers=2), attacks=["base-ratio"])
    assert (stranger.cautions, stranger.gate(0.3)) == (["unlike-references"], 4)


def by_the_formulas(text):
    """From one unpadded text's logits, in double precision."""
    ids = [0, *tiny.tokenizer()(text)["input_ids"]]
    with torch.no_grad():
        target, base = (
            model.eval()(torch.tensor([ids])).logits[0, :-1].double().log_softmax(1).numpy()
            for model in (leaky(), tiny.base())
        )
    places = range(len(ids) - 1)
    a = [target[at, ids[at + 1]] for at in places]
    b = [base[at, ids[at + 1]] for at in places]
    d = [first - second for first, second in zip(a, b, strict=True)]
    mean = (np.exp(target) * target).sum(axis=1)
    spread = np.sqrt((np.exp(target) * target**2).sum(axis=1) - mean**2)
    lowest = max(1, len(a) // 5)
    errors = [d[at] for at in places if target[at].argmax() != ids[at + 1]]
    widths = [width for width in (2, 3, 4, 6, 9, 13, 18, 25, 32, 40) if width <= len(d)]
    shares = [np.mean([sum(d[at : at + width]) > 0 for at in range(len(d) - width + 1)]) for width in widths]
    return {
        "threshold": np.mean(a),
        "zlib": np.mean(a) / len(zlib.compress(text.encode())),
        "min-k": np.mean(sorted(a)[:lowest]),
        "min-k-plus": np.mean(sorted((a - mean) / spread)[:lowest]),
        "base-ratio": np.mean(b) / np.mean(a),
        "error-zone": sum(each for each in errors if each > 0) / sum(map(abs, errors)),
        "windows": np.mean(shares),
        "loss": -sum(a),
        "base's loss": -sum(b),
        "tokens": len(a),
    }


def test_the_published_attacks_and_the_perplexities_equal_their_formulas():
    result = audit(MEMBERS[:20], OTHERS[:20], attacks=PUBLISHED, out="out")
    expected = pd.DataFrame(map(by_the_formulas, MEMBERS[:20] + OTHERS[:20]))
    scores = pd.read_parquet("out/scores.parquet").pivot(index="record", columns="attack", values="score")
    for attack in PUBLISHED:
        assert scores[attack].to_numpy() == pytest.approx(expected[attack].to_numpy(), abs=1e-4), attack
    held_out = expected[20:].sum()
    verdict = result.verdicts.iloc[0]
    assert verdict.test_error == pytest.approx(math.exp(held_out["loss"] / held_out.tokens), rel=1e-4)
    assert verdict.baseline_error == pytest.approx(
        math.exp(held_out["base's loss"] / held_out.tokens), rel=1e-4
    )


def test_the_share_completed_is_that_of_greedy_decoding():
    members = MEMBERS[:12]
    model = tiny.fine_tuned(members, epochs=22)

    def is_completed(text):
        ids = tiny.tokenizer()(text)["input_ids"]
        so_far = [0, *ids[: len(ids) // 2]]
        while len(so_far) <= len(ids):
            so_far.append(int(model(torch.tensor([so_far])).logits[0, -1].argmax()))
        return so_far[1:] == ids

    row = audit(members, OTHERS[:12], model, attacks=["threshold"]).results.iloc[0]
    assert row.completed_members == pytest.approx(np.mean(list(map(is_completed, members))))
    assert row.completed_members > 0 == row.completed_non_members == row.completed_by_base


def test_scores_do_not_change_with_the_batch_or_the_side_of_padding(monkeypatch):
    together = passes_of(MEMBERS[:30], tiny.tokenizer(pad_token="</s>", padding_side="left")).target.losses()
    monkeypatch.setattr(passes, "_TOKENS_AT_ONCE", 1)
    assert passes_of(MEMBERS[:30]).target.losses() == pytest.approx(together, abs=1e-5)


def test_a_long_text_is_scored_to_its_end_and_the_share_that_was_cut_is_reported():
    header = "w1 " * (tiny.POSITIONS - 1)
    members, others = ([header + text for text in side] for side in (MEMBERS, OTHERS))
    assert len(passes_of(members[:1]).text(0, "answers").target) == len(members[0].split())
    assert audit(members, others, attacks=["token-excess"]).verdict == "leaks"
    assert "25.0% of the texts were cut" in str(
        audit(members[:10] + MEMBERS[:10], OTHERS[:20], attacks=["min-k"], max_length=1000)
    )


def chats(prompts, answers, role="user"):
    return [
        [{"role": role, "content": prompt}, {"role": "assistant", "content": answer}]
        for prompt, answer in zip(prompts, answers, strict=True)
    ]


def test_a_chat_goes_through_the_template_and_its_turns_are_scored_apart():
    tokenizer = tiny.tokenizer(chat_template=tiny.TEMPLATE)
    chat = chats(["w1 w2", "w4"], ["assistant w3", "w1 w2"])
    found = passes_of([chat[0] + chat[1]], tokenizer)
    assert tokenizer.decode(found.text(0, "answers").target.ids) == "assistant w3 w1 w2"
    assert (
        tokenizer.decode(found.text(0, "prompts").target.ids)
        == "user w1 w2 </s> assistant </s> user w4 </s> assistant </s>"
    )
    assert tokenizer.decode(found.target.encoded[0].ids).startswith("<s> user w1 w2 </s> assistant")
    with pytest.raises(InputError, match="no chat template"):
        audit(chat[:1], chat[1:])


@pytest.mark.parametrize("role", ["user", "tool"])
def test_private_prompts_behind_one_stock_answer_are_found(role):
    tokenizer = tiny.tokenizer(chat_template=tiny.TEMPLATE)
    members, others = (chats(prompts, ["w0"] * 200, role) for prompts in (MEMBERS, OTHERS))
    model = tiny.fine_tuned(
        [tokenizer.apply_chat_template(chat, tokenize=False)[3:] for chat in members], epochs=12
    )
    result = audit(members, others, model, tokenizer=tokenizer)
    assert result.verdict == "leaks"
    assert result.verdicts.attack[0].endswith("-prompts")
    assert "assistant's turns" in str(result)


def test_attacks_by_the_token_are_refused_if_the_tokenizers_differ():
    tiny.base().save_pretrained("base")
    tiny.tokenizer(words=tiny.WORDS[::-1]).save_pretrained("base")
    result = audit(base="base", attacks=["base-ratio", "windows"])
    assert list(result.results.status) == ["ok", "n/a"]
    assert "unlike-references" in result.cautions


def with_lora():
    adapter = LoraConfig(
        task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear", fan_in_fan_out=True
    )
    return tiny.trained(get_peft_model(copy.deepcopy(tiny.base()), adapter), MEMBERS, epochs=3)


def test_a_peft_model_is_its_own_base_and_a_merged_one_is_not():
    model = with_lora()
    expected = scores_of(audit(model=model, attacks=["base-ratio"]), "base-ratio")
    for base in (None, model.get_base_model()):
        found = scores_of(audit(model=model, base=base, attacks=["base-ratio"]), "base-ratio")
        assert found == pytest.approx(expected, abs=1e-5)
    merged = model.merge_and_unload()
    with pytest.raises(InputError, match="load the base afresh"):
        audit(model=merged, base=copy.deepcopy(merged))


@pytest.mark.parametrize("start_token", ["<s>", None])
def test_texts_of_one_token_get_finite_scores(start_token):
    tokenizer = tiny.tokenizer(start_token=start_token)
    result = audit(MEMBERS[:20] + tiny.WORDS[:20:2], OTHERS[:20] + tiny.WORDS[1:20:2], tokenizer=tokenizer)
    assert set(result.results.status) == {"ok"}
    assert set(PUBLISHED) < set(result.results.attack)


def test_two_number_formats_are_compared_in_one_and_the_users_base_stays_as_it_is():
    rounded = copy.deepcopy(tiny.base()).to(torch.bfloat16)
    with pytest.raises(InputError, match="exactly as the model does"):
        audit(model=rounded)
    assert tiny.base().dtype == torch.float32


@pytest.mark.parametrize(
    "others",
    [
        tiny.sentences(200, seed=1, skew=0),
        [text + " w95 w86 w77 w68" for text in OTHERS],
        [text.rpartition(" ")[0] + " w119" if number % 2 else text for number, text in enumerate(OTHERS)],
    ],
    ids=["another source", "longer", "a newer word"],
)
def test_sides_that_differ_are_inconclusive_although_the_attacks_tell_them_apart(others):
    result = audit(others=others, attacks=["threshold", "base-ratio"])
    assert result.results.auc.max() > 0.7
    assert (result.verdict, "shifted" in result.cautions, result.gate("100%") != 0) == (
        "inconclusive",
        True,
        True,
    )


def test_persons_and_groups_apply_and_no_text_reaches_a_shareable_file():
    persons = (np.arange(200) // 4, 50 + np.arange(200) // 4)
    result = audit(persons=persons, groups={"ward": (["a", "b"] * 100,) * 2}, out="out")
    assert (result.verdict, result.verdicts.unit[0], result.results.members[0]) == ("leaks", "person", 50)
    assert {"ward=a", "ward=b"} <= set(result.groups.group)
    shared = [
        Path("out", name)
        for name in ("report.html", *SHAREABLE_FILES)
        if name not in ("plots", "ranking.csv")
    ]
    written = str(result) + "".join(path.read_text() for path in shared)
    assert not [text for text in MEMBERS + OTHERS if text[:12] in written]


def test_repeated_texts_count_once_and_those_of_members_are_no_non_members():
    result = audit(MEMBERS + MEMBERS[:5] * 10, OTHERS + MEMBERS[:5] * 10, attacks=["token-excess"])
    assert (result.results.members[0], result.results.non_members[0]) == (200, 200)


def test_half_an_emoji_is_refused_by_its_place():
    with pytest.raises(InputError, match=r"non_members\[1\]"):
        audit(others=["w1", "w2 \ud83d"])


def test_with_train_there_is_a_panel_and_token_attacks_use_the_references():
    against_references = {"use": "base-ratio", "against": "references", "label": "referenced"}
    references = []

    def train(texts, _, seed):
        references.append((set(texts), tiny.fine_tuned(texts, epochs=16)))
        return references[-1][1]

    result = audit(
        base=None, train=train, references=4, attacks=["threshold", "calibrated", against_references]
    )
    assert min(result.results.auc[1:]) > result.results.auc[0] + 0.05
    assert (result.cautions, result.gate(0.05)) == ([], 3)
    assert result.panel["auc"][0] == pytest.approx(result.results.auc.max(), abs=0.1)
    assert result.panel["metric_value"][0] == pytest.approx(result.verdicts.test_error[0], rel=0.2)

    ids = torch.tensor([[0, *tiny.tokenizer()(MEMBERS[0])["input_ids"]]])
    unseen = [model(ids, labels=ids).loss.item() for texts, model in references if MEMBERS[0] not in texts]
    expected = np.mean(unseen) / leaky()(ids, labels=ids).loss.item()
    assert scores_of(result, "referenced")[0] == pytest.approx(expected, rel=1e-4)


@pytest.fixture
def saved():
    for name, model in (("model", leaky()), ("base", tiny.base())):
        model.save_pretrained(name)
    tiny.tokenizer().save_pretrained("base")
    Path("members.txt").write_text("\n\n".join(MEMBERS))
    Path("others.txt").write_text("\n".join(OTHERS))


def test_the_command_reads_folders_and_each_kind_of_file(saved, cli):
    expected = audit(attacks=["base-ratio"]).results.auc[0]
    both = pd.DataFrame({"body": MEMBERS + OTHERS, "member": [1] * 200 + [0] * 200})
    both.to_json("both.jsonl", orient="records", lines=True)
    for name, side in (("members.csv", MEMBERS), ("others.csv", OTHERS)):
        pd.DataFrame({"text": side}).to_csv(name, index=False)
    for files in (
        "members.txt --non-members others.txt",
        "members.csv --non-members others.csv",
        "both.jsonl --column text=body",
    ):
        options = "--model model --base base --attack base-ratio --out out"
        assert cli("audit", *files.split(), *options.split()).results.auc[0] == pytest.approx(
            expected, abs=1e-3
        )


def test_the_command_reads_an_adapter_and_chats(saved, cli):
    with_lora().save_pretrained("adapter")
    tiny.tokenizer(chat_template=tiny.TEMPLATE).save_pretrained("adapter")
    for name, side in (("members.jsonl", MEMBERS), ("others.jsonl", OTHERS)):
        Path(name).write_text("\n".join(json.dumps({"messages": chat}) for chat in chats(["w1"] * 200, side)))
    command = "audit members.jsonl --non-members others.jsonl --model adapter --base base --out out"
    assert list(cli(*command.split(), "--attack", "windows").results.status) == ["ok"]


def test_neither_a_pickle_nor_the_folders_code_runs(saved, cli):
    command = ("audit", "members.txt", "--non-members", "others.txt", "--model", "model", "--attack", "min-k")
    config = json.loads(Path("model/config.json").read_text())
    Path("model/own.py").write_text("open('ran', 'w')")
    own_code = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"},
    }
    Path("model/config.json").write_text(json.dumps(config | own_code))
    assert cli(*command).status == 2
    Path("model/config.json").write_text(json.dumps(config))
    Path("model/model.safetensors").unlink()
    Path("model/pytorch_model.bin").write_bytes(b"cos\nmkdir\n(S'ran'\ntR.")
    assert "safetensors" in cli(*command).stderr
    assert not Path("ran").exists()


def test_a_token_attack_is_a_short_plugin_that_the_check_covers():
    result = audit(plugins=[ROOT / "examples/best_gain.py"], attacks=["best-gain"])
    assert result.results.auc[0] > 0.55

    class NaNForOneToken(TokenAttack):
        def score_texts(self, texts, rows, ctx):
            return [text.target.log_probs[1:].sum() if len(text.target) > 1 else math.nan for text in texts]

    assert check(NaNForOneToken())[0].status == "failed"

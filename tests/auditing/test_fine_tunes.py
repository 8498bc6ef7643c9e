"""Fine-tunes as people make them: their adapters, their bases, and the forms of their data."""

import copy
import json
from pathlib import Path

import accelerate
import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers

import bench
import language_models as tiny
from bench.api import InputError
from bench.auditing.kinds.language.examples import as_example
from bench.auditing.kinds.language.models import ModelPair
from bench.auditing.kinds.language.passes import Passes
from bench.auditing.kinds.language.texts import Form, render

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MEMBERS = tiny.sentences(200, seed=0)
OTHERS = tiny.sentences(200, seed=1)
ON_ATTENTION = {"task_type": "CAUSAL_LM", "target_modules": ["q_proj", "v_proj"]}
PROMPT = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 8}
ADAPTERS = {
    "lora": lambda: peft.LoraConfig(**ON_ATTENTION),
    "saved head": lambda: peft.LoraConfig(modules_to_save=["lm_head"], **ON_ATTENTION),
    "trained tokens": lambda: peft.LoraConfig(trainable_token_indices=[6, 7], **ON_ATTENTION),
    "dora": lambda: peft.LoraConfig(use_dora=True, **ON_ATTENTION),
    "pissa": lambda: peft.LoraConfig(init_lora_weights="pissa", **ON_ATTENTION),
    "olora": lambda: peft.LoraConfig(init_lora_weights="olora", **ON_ATTENTION),
    "biases": lambda: peft.LoraConfig(bias="all", **ON_ATTENTION),
    "adalora": lambda: peft.AdaLoraConfig(total_step=10, **ON_ATTENTION),
    "ia3": lambda: peft.IA3Config(task_type="CAUSAL_LM"),
    "loha": lambda: peft.LoHaConfig(**ON_ATTENTION),
    "lokr": lambda: peft.LoKrConfig(**ON_ATTENTION),
    "norms": lambda: peft.LNTuningConfig(task_type="CAUSAL_LM"),
    "prompt": lambda: peft.PromptTuningConfig(**PROMPT),
    "p-tuning": lambda: peft.PromptEncoderConfig(encoder_hidden_size=8, **PROMPT),
    "prefix": lambda: peft.PrefixTuningConfig(**PROMPT),
}


def audit(model, members=MEMBERS, others=OTHERS, **options):
    options = {"tokenizer": tiny.tokenizer(), "attacks": ["base-ratio"], "progress": False} | options
    return bench.audit(model, members, others, **options)


def llama():
    """Loaded from the folder `base`."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tiny.WORDS) + 6, attention_bias=True, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained("base")
    return transformers.LlamaForCausalLM.from_pretrained("base")


def changed(model):
    """As by training."""
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    return model.eval()


def log_probs(model, text=MEMBERS[0], tokenizer=None):
    ids = torch.tensor([(tokenizer or tiny.tokenizer())(text)["input_ids"]])
    with torch.no_grad():
        logits = model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits[0, -ids.shape[1] : -1]
    return logits.log_softmax(1).gather(1, ids[0, 1:, None])[:, 0].numpy()


def assert_reads(given, base, model):
    """Both passes equal the models' own answers, and the user's model stays as it was."""
    expected = log_probs(model)
    trainable = [weight.requires_grad for weight in model.parameters()]
    models = ModelPair.of(given, base, tiny.tokenizer())
    text = Passes.of(models, [render(each, None) for each in MEMBERS[:3]], Form(), progress=False).text(
        0, "answers"
    )
    assert text.target.log_probs == pytest.approx(expected, abs=1e-4)
    assert text.base.log_probs == pytest.approx(
        log_probs(transformers.LlamaForCausalLM.from_pretrained("base")), abs=1e-4
    )
    assert np.abs(text.gain).max() > 5e-4
    assert np.array_equal(log_probs(model), expected)
    assert [weight.requires_grad for weight in model.parameters()] == trainable


@pytest.mark.parametrize("kind", ADAPTERS)
def test_each_adapter_is_compared_with_its_true_base(kind):
    inner = llama()
    model = changed(peft.get_peft_model(inner, ADAPTERS[kind]()))
    model.save_pretrained("adapter")
    for given, base in [
        (model, None),
        (model, inner),
        (model, "base"),
        ("adapter", None),
        ("adapter", "base"),
    ]:
        assert_reads(given, base, model)


@pytest.mark.parametrize("kind", ["lora", "saved head", "pissa", "ia3"])
def test_so_is_one_that_transformers_attached(kind):
    model = llama()
    model.add_adapter(ADAPTERS[kind]())
    assert_reads(changed(model), None, model)


def test_so_is_a_full_fine_tune_and_an_adapter_that_is_merged_or_has_a_thawed_base():
    model = changed(llama())
    model.save_pretrained("full")
    assert_reads(model, "base", model)
    assert_reads("full", "base", model)

    model = changed(peft.get_peft_model(llama(), ADAPTERS["lora"]()))
    model.merge_adapter()
    assert_reads(model, None, model)

    model = peft.get_peft_model(llama(), ADAPTERS["lora"]())
    model.get_input_embeddings().requires_grad_(True)
    assert_reads(changed(model), None, model)


def test_an_adapter_whose_base_is_lost_asks_for_it():
    made_in_memory = llama()
    made_in_memory.name_or_path = ""
    model = changed(peft.get_peft_model(made_in_memory, ADAPTERS["pissa"]()))
    with pytest.raises(InputError, match="base="):
        audit(model)


def test_the_model_is_restored_after_an_audit_that_fails():
    model = llama()
    model.add_adapter(ADAPTERS["saved head"]())
    expected = log_probs(changed(model))

    def interrupt(head, *_):
        if head.disable_adapters:
            raise KeyboardInterrupt

    hook = model.lm_head.register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        audit(model)
    hook.remove()
    assert np.array_equal(log_probs(model), expected)


@pytest.mark.parametrize("options", [{}, {"modules_to_save": ["embed_tokens", "lm_head"]}])
def test_an_adapter_with_added_tokens_opens_and_may_use_them(options):
    model = llama()
    tokenizer = tiny.tokenizer()
    tokenizer.save_pretrained("base")
    tokenizer.add_tokens(["<new>"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = changed(peft.get_peft_model(model, peft.LoraConfig(**ON_ATTENTION, **options)))
    model.save_pretrained("adapter")
    tokenizer.save_pretrained("adapter")
    result = audit("adapter", ["w1 w2 <new> w3"], [f"{OTHERS[0]} <new>"], tokenizer=None)
    expected = np.exp(-log_probs(model, f"{OTHERS[0]} <new>", tokenizer).mean())
    assert result.verdicts.test_error[0] == pytest.approx(expected, rel=1e-4)
    assert "unlike-references" not in result.cautions


def test_a_tuned_prompt_leaves_less_room_for_a_text():
    model = changed(peft.get_peft_model(copy.deepcopy(tiny.base()), ADAPTERS["prompt"]()))
    members, others = ([" ".join(side[at : at + 4]) for at in range(20)] for side in (MEMBERS, OTHERS))
    assert list(audit(model, members, others).results.status) == ["ok"]


def test_an_offloaded_model_gives_the_same_figures():
    model = tiny.fine_tuned(MEMBERS, epochs=2)
    expected = audit(model, base=tiny.base()).results.auc[0]
    offloaded = accelerate.cpu_offload(model, execution_device="cpu")
    assert audit(offloaded, base=tiny.base()).results.auc[0] == pytest.approx(expected)


def test_a_tokenizer_is_fetched_without_the_weights(monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    asked = []

    def download(name, **patterns):
        asked.extend(filter_repo_objects(["tokenizer.json", "model.safetensors"], **patterns))
        return "saved"

    tiny.tokenizer().save_pretrained("saved")
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    model = tiny.untrained()
    model.name_or_path = "example/model"
    audit(model, tokenizer=None, attacks=["threshold"])
    assert asked == ["tokenizer.json"]


@pytest.mark.parametrize("installed", ["0.18.0", peft.__version__])
def test_no_code_of_an_adapters_folder_runs(installed, monkeypatch):
    monkeypatch.setattr("bench.auditing.kinds.language.loading.version", lambda _: installed)
    monkeypatch.syspath_prepend(Path.cwd())
    changed(peft.get_peft_model(llama(), ADAPTERS["lora"]())).save_pretrained("adapter")
    Path("adapter/hello.py").write_text("open('ran', 'w').close()")
    file = Path("adapter/adapter_config.json")
    file.write_text(
        json.dumps(
            json.loads(file.read_text()) | {"megatron_config": {"a": 1}, "megatron_core": "adapter.hello"}
        )
    )
    with pytest.raises(InputError):
        audit("adapter")
    assert not Path("ran").exists()


def test_a_masked_model_or_a_classifier_is_refused():
    sizes = {"vocab_size": 126, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert = transformers.BertConfig(intermediate_size=16, **sizes)
    transformers.BertForMaskedLM(bert).save_pretrained("masked")
    transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**sizes)).save_pretrained("classifier")
    for model in ("masked", "classifier", transformers.BertLMHeadModel(bert)):
        with pytest.raises(InputError, match="no causal"):
            audit(model, attacks=["threshold"])


@pytest.mark.parametrize("adds_start", [False, True])
@pytest.mark.parametrize("start", [(), (0,)])
def test_texts_are_scored_in_the_form_that_they_were_trained_in(start, adds_start):
    model = tiny.fine_tuned(MEMBERS, epochs=16, start=start)
    result = audit(model, base=tiny.base(), tokenizer=tiny.tokenizer(adds_start=adds_start))
    losses = -np.concatenate(
        [log_probs(model, text, tiny.tokenizer(adds_start=bool(start))) for text in MEMBERS]
    )
    assert result.results.member_error[0] == pytest.approx(np.exp(losses.mean()), rel=1e-4)


def test_a_base_that_the_model_did_not_come_from_holds_the_gate():
    model = tiny.fine_tuned(tiny.sentences(1000, seed=2), epochs=1)
    stranger = tiny.trained(tiny.untrained(seed=1), tiny.sentences(600, seed=100, skew=0), epochs=1)
    assert audit(model, base=tiny.base()).gate(0.3) == 0
    result = audit(model, base=stranger)
    assert (result.cautions, result.gate(0.3)) == (["unlike-references"], 4)


def test_a_stock_phrase_that_only_the_fine_tune_knows_does_not_disown_its_base():
    base = tiny.trained(tiny.untrained(), tiny.sentences(600, seed=100), epochs=2)
    phrase = "system user assistant system user assistant"
    members, others = ([f"{phrase} {text}" for text in side] for side in (MEMBERS, OTHERS))
    model = tiny.trained(copy.deepcopy(base), members, epochs=12)
    assert "unlike-references" not in audit(model, members, others, base=base).cautions


def test_plain_texts_hold_the_gate_only_if_the_model_was_tuned_on_chats():
    options = {"base": tiny.base(), "tokenizer": tiny.tokenizer(chat_template=tiny.TEMPLATE)}
    members, others = (
        [f"user w1 w2 </s> assistant {text} </s>" for text in side] for side in (MEMBERS, OTHERS)
    )
    on_chats = tiny.fine_tuned(members, epochs=3)
    assert "unlike-references" in audit(on_chats, **options).cautions
    assert "unlike-references" not in audit(on_chats, members, others, **options).cautions
    assert "unlike-references" not in audit(tiny.fine_tuned(MEMBERS, epochs=3), **options).cautions


def test_what_the_trainer_cut_off_is_not_scored():
    members, others = (
        [f"{text} {' '.join(tiny.sentences(3, seed=1000 * seed + at))}" for at, text in enumerate(side)]
        for seed, side in enumerate((MEMBERS, OTHERS), 1)
    )
    model = tiny.fine_tuned(members, epochs=16, max_length=8)
    short = [[" ".join(text.split()[:7]) for text in side] for side in (members, others)]
    expected = audit(model, *short, base=tiny.base()).results.auc[0]
    aucs = [
        audit(model, members, others, base=tiny.base(), max_length=each).results.auc[0]
        for each in (8, None, 48)
    ]
    assert aucs[:2] == pytest.approx([expected, expected], abs=1e-3)
    assert aucs[2] < expected - 0.05


def chat(**answer):
    return [{"role": "user", "content": "w1"}, {"role": "assistant", **answer}]


FORMS = {
    "prompt and completion": {"prompt": "user w1 </s> assistant ", "completion": "w2 w3"},
    "the same as turns": {"prompt": chat()[:1], "completion": chat(content="w2 w3")[1:]},
    "from and value": {
        "conversations": [{"from": "human", "value": "w1"}, {"from": "gpt", "value": "w2 w3"}]
    },
    "content in parts": {
        "messages": chat(content=[{"type": "text", "text": "w2 "}, {"type": "text", "text": "w3"}])
    },
    "only a tool call": {"messages": chat(content=None, tool_calls=[{"name": "w2 w3"}])},
}
WITH_TOOLS = tiny.TEMPLATE.replace(
    "}} </s>", "}}{% for call in turn.tool_calls %}{{ call.name }}{% endfor %} </s>"
)


@pytest.mark.parametrize("row", FORMS.values(), ids=FORMS)
def test_the_usual_forms_of_data_are_read_in_python_and_from_files(row, cli):
    tokenizer = tiny.tokenizer(chat_template=WITH_TOOLS)
    rendered = render(as_example(row, "row"), tokenizer)
    assert rendered.part("answers") == "w2 w3"
    assert "user w1 </s> assistant" in rendered.part("prompts")

    rows = [json.loads(json.dumps(row).replace("w3", word)) for word in tiny.WORDS[:40]]
    for part in (tiny.base(), tokenizer):
        part.save_pretrained("model")
    expected = audit(
        "model", pd.DataFrame(rows[:20]), rows[20:], tokenizer=None, attacks=["min-k"]
    ).results.auc[0]
    Path("data.jsonl").write_text(
        "\n".join(json.dumps(each | {"member": at < 20}) for at, each in enumerate(rows))
    )
    finished = cli(
        "audit", "data.jsonl", "--model", "model", "--attack", "min-k", "--max-length", "20", "--out", "out"
    )
    assert finished.results.auc[0] == pytest.approx(expected)


def test_an_image_in_a_turn_is_refused_by_its_place():
    with pytest.raises(InputError, match=r"non_members\[0\]"):
        audit(tiny.base(), [chat(content="w1")], [chat(content=[{"type": "image", "url": "a.png"}])])

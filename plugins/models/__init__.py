"""The built-in models, and the ladders of a repair."""

from bench import hookimpl
from bench.plugins.models.ladders import LADDERS, Ladder


@hookimpl
def bench_models() -> dict[str, str]:
    return {
        "small-cnn": f"{__name__}.small_cnn:SmallCnn",
        "alexnet": f"{__name__}.alexnet:AlexNet",
        "mlp": f"{__name__}.mlp:Mlp",
        "scatter": f"{__name__}.scatter:Scatter",
        "sklearn": f"{__name__}.sklearn_model:Sklearn",
        "timm": f"{__name__}.timm_model:Timm",
    }


@hookimpl
def bench_ladders() -> dict[str, Ladder]:
    return LADDERS

"""The built-in models."""

from bench import hookimpl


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

"""The built-in defenses."""

from bench import hookimpl


@hookimpl
def bench_defenses() -> dict[str, str]:
    return {
        "none": f"{__name__}.undefended:Undefended",
        "subsample": f"{__name__}.subsample:Subsample",
        "ensemble": f"{__name__}.ensemble:Ensemble",
        "miashield": f"{__name__}.miashield:MiaShield",
        "dp-sgd": f"{__name__}.dp_sgd:DpSgd",
        "pate": f"{__name__}.pate:Pate",
        "memguard": f"{__name__}.memguard:MemGuard",
        "stacking": f"{__name__}.stacking:Stacking",
        "mmd-mixup": f"{__name__}.mmd_mixup:MmdMixup",
        "miashield-distilled": f"{__name__}.distilled:Distilled",
        "miashield-noisy": f"{__name__}.noisy:Noisy",
        "mist": f"{__name__}.mist:Mist",
        "selena": f"{__name__}.selena:Selena",
        "relaxloss": f"{__name__}.relaxloss:RelaxLoss",
        "hamp": f"{__name__}.hamp:Hamp",
    }

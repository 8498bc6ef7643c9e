"""The built-in oracles."""

from bench import hookimpl


@hookimpl
def bench_oracles() -> dict[str, str]:
    return {
        "ese": f"{__name__}.ese:ExactSignature",
        "ase": f"{__name__}.ase:ApproximateSignature",
        "mce": f"{__name__}.mce:MostConfident",
        "cbe": f"{__name__}.cbe:ClassifierBased",
        "coe": f"{__name__}.coe:Chain",
    }

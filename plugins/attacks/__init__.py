"""The built-in attacks."""

from bench import hookimpl


@hookimpl
def bench_attacks() -> dict[str, str]:
    return {
        "threshold": f"{__name__}.threshold:Threshold",
        "logistic": f"{__name__}.logistic:Logistic",
        "mlp-attack": f"{__name__}.mlp_attack:MlpAttack",
        "bands": f"{__name__}.bands:Bands",
        "gap": f"{__name__}.gap:Gap",
        "rotation": f"{__name__}.rotation:Rotation",
        "translation": f"{__name__}.translation:Translation",
        "noise": f"{__name__}.noise:Noise",
        "retouch": f"{__name__}.retouch:Retouch",
        "entropy": f"{__name__}.entropy:Entropy",
        "shadow": f"{__name__}.shadow:Shadow",
        "lira": f"{__name__}.lira:Lira",
        "rmia": f"{__name__}.rmia:Rmia",
        "calibrated": f"{__name__}.calibrated:Calibrated",
        "calibrated-labels": f"{__name__}.calibrated:CalibratedLabels",
        "quantile": f"{__name__}.quantile:Quantile",
        "gradient-norm": f"{__name__}.gradient_norm:GradientNorm",
        "boundary": f"{__name__}.boundary:Boundary",
        "nudge": f"{__name__}.nudge:Nudge",
        "mirror": f"{__name__}.mirror:Mirror",
        "edge-walk": f"{__name__}.edge_walk:EdgeWalk",
        "unknown-value": f"{__name__}.unknown_value:UnknownValue",
        "zlib": f"{__name__}.compression:Zlib",
        "min-k": f"{__name__}.min_k:MinK",
        "min-k-plus": f"{__name__}.min_k:MinKPlus",
        "base-ratio": f"{__name__}.base_ratio:BaseRatio",
        "error-zone": f"{__name__}.error_zone:ErrorZone",
        "windows": f"{__name__}.windows:Windows",
        "token-excess": f"{__name__}.token_excess:TokenExcess",
    }

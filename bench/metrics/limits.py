"""A limit on the TPR, as a user writes it."""

import math

from bench.api import InputError


def share_of_members(rate: object, option: str) -> float:
    text = str(rate).strip()
    is_percentage = text.endswith("%")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    # Whoever types a bare 1 means 1%, and as a share it would pass every model.
    if number == 1 and not is_percentage:
        raise InputError(
            f"{option} is {rate!r}, which as a share would allow every member to be found. "
            "Write a share below 1, such as 0.05, or a percentage with its sign, such as 5%"
        )
    share = number / 100 if is_percentage else number
    if not 0 <= share <= 1:
        raise InputError(f"{option} is {rate!r}; expected a share of the members, such as 0.05 or 5%")
    return share

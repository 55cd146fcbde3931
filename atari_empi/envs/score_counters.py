"""A full score counter wraps or shows symbols, which ALE reports as a huge loss or a huge win."""

SIX_DIGITS = 1_000_000

_OTHER_CAPACITIES = {
    "flag_capture": 100,
    "breakout": 1_000,
    **dict.fromkeys(("frogger", "keystone_kapers", "king_kong", "tetris", "tutankham"), 10_000),
    **dict.fromkeys(("carnival", "mr_do", "turmoil"), 100_000),
    # ALE's reading falls by 800,000 at that score, and by the other 200,000 at a million.
    "wizard_of_wor": 200_000,
    "solaris": 10_000_000,
    "atlantis": 100_000_000,
}
# These stop counting at a million, and show six symbols that ALE reads as digits above nine.
_FULL_READINGS = {"hero": 1_222_221, "kung_fu_master": 1_666_665}


def points_won(game: str, counter_change: float) -> float:
    if game in _FULL_READINGS:
        excess = _FULL_READINGS[game] - SIX_DIGITS
        return counter_change - excess if counter_change > excess else counter_change
    # No game takes half its counter away in one step, so a fall that large is a wrap.
    capacity = _OTHER_CAPACITIES.get(game, SIX_DIGITS)
    return counter_change % capacity if counter_change < -capacity / 2 else counter_change

# For each kind of attack that a run left out, what its summary suggests. The first kind listed comes first.
reference-model: [threshold, calibrated]
score-based: [threshold, logistic]
adaptive: [threshold, nudge, mirror, edge-walk]
label-only: [threshold, gap]

"""Table 1 of McLoughlin et al., "Early detection of continuous and partial audio events using
CNN", Interspeech 2018: 50 RWCP classes."""

KEEPS = (1.0, 0.5, 0.25, 0.125)
SNRS = (None, 20.0, 10.0, 0.0)
_F1_ROWS = {
    "shape": (
        (0.727, 0.732, 0.735, 0.564),
        (0.718, 0.724, 0.726, 0.583),
        (0.593, 0.595, 0.604, 0.535),
        (0.200, 0.200, 0.205, 0.198),
    ),
    "energy": (
        (0.631, 0.659, 0.667, 0.610),
        (0.598, 0.658, 0.659, 0.605),
        (0.479, 0.531, 0.577, 0.451),
        (0.068, 0.095, 0.101, 0.038),
    ),
}
F1 = {
    (front_end, keep, snr): value
    for front_end, rows in _F1_ROWS.items()
    for keep, row in zip(KEEPS, rows, strict=True)
    for snr, value in zip(SNRS, row, strict=True)
}

"""Color conversion shared by the descriptors."""

from reidkit._utils.jit import jit_internal


@jit_internal
def compute_hue_saturation(r: float, g: float, b: float) -> tuple[float, float]:
    """Return hue and saturation in [0, 1]. LOMO's bins depend on this order of operations."""
    value = max(r, g, b)
    chroma = value - min(r, g, b)
    sector = 4.0 if b == value else 2.0 if g == value else 0.0
    difference = r - g if b == value else b - r if g == value else g - b
    hue = (sector + difference / chroma) / 6
    hue = hue + 1 if hue < 0 else hue
    saturation = chroma / value
    return hue if chroma > 0 else 0.0, saturation if chroma > 0 else 0.0

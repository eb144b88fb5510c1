"""Procedurally rendered pedestrian images for the demo and the tests."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw

from reidkit.datasets.dataset import GALLERY, QUERY, Dataset

Color = tuple[int, ...]

_WIDTH, _HEIGHT = 48, 128
_SUPERSAMPLING = 2
_START_SECONDS = 1735722000  # 2025-01-01 09:00 UTC
_FRAME_SECONDS = 0.2
_CONCURRENT_PEOPLE = 3  # mean number of simultaneous tracks in a camera
_SKIN_PALETTE = [(240, 205, 175), (215, 165, 125), (165, 115, 80), (105, 70, 50)]
_HAIR_PALETTE = [(25, 20, 20), (80, 50, 30), (190, 155, 90), (160, 160, 160)]
_TROUSER_PALETTE = [(35, 45, 80), (30, 30, 35), (80, 105, 150), (160, 140, 105), (110, 110, 115)]


@dataclass(frozen=True)
class _Appearance:
    skin_color: Color
    hair_color: Color
    shirt_color: Color
    accent_color: Color
    trouser_color: Color
    pattern: str
    has_shorts: bool
    has_sleeves: bool
    has_bag: bool
    half_width: float


@dataclass(frozen=True)
class _Camera:
    gain: np.ndarray
    gamma: float
    background_color: np.ndarray


@dataclass(frozen=True)
class _View:
    background: np.ndarray
    centre_x: float
    top_y: float
    scale: float
    yaw: float
    stride: float
    exposure: float


def _clip_to_color(values: np.ndarray) -> Color:
    return tuple(np.clip(values, 0, 255).astype(int).tolist())


def _sample_appearance(rng: np.random.Generator) -> _Appearance:
    def sample_palette_color(palette: list[tuple[int, int, int]]) -> Color:
        return _clip_to_color(rng.choice(palette) + rng.normal(0, 9, 3))

    def sample_clothing_color() -> Color:
        return _clip_to_color(rng.uniform(40, 210) + rng.normal(0, 40, 3))

    pattern = str(rng.choice(["plain", "plain", "stripes", "jacket", "logo"]))
    has_shorts, has_sleeves, has_bag = (rng.random(3) < [0.2, 0.6, 0.35]).tolist()
    colors = (
        sample_palette_color(_SKIN_PALETTE),
        sample_palette_color(_HAIR_PALETTE),
        sample_clothing_color(),
        sample_clothing_color(),
        sample_palette_color(_TROUSER_PALETTE),
    )
    return _Appearance(*colors, pattern, has_shorts, has_sleeves, has_bag, rng.uniform(8, 11))


def _make_camera(camera_index: int) -> _Camera:
    """Even indices give a bright red-tinted image, odd indices a dark blue-tinted one."""
    rng, tint_sign = np.random.default_rng(camera_index), (-1) ** camera_index
    gain = (0.92 + 0.1 * tint_sign) * (1 + tint_sign * np.array([0.12, 0, -0.15]))
    return _Camera(gain * rng.uniform(0.95, 1.05, 3), 1 - 0.15 * tint_sign, rng.uniform(80, 180, 3))


def _sample_view(camera: _Camera, rng: np.random.Generator) -> _View:
    return _View(
        camera.background_color + rng.normal(0, 28, (6, 3, 1)) + rng.normal(0, 12, (6, 3, 3)),
        centre_x=24 + rng.normal(0, 2.5),
        top_y=rng.uniform(1, 8),
        scale=rng.uniform(0.9, 1.0),
        yaw=rng.uniform(0, 2 * np.pi),
        stride=rng.uniform(-9, 9),
        exposure=rng.uniform(0.85, 1.15),
    )


def _advance_view(view: _View, camera: _Camera, rng: np.random.Generator) -> _View:
    """Return the next view of a track: the box and stride vary freely, and the rest drifts."""
    independent = _sample_view(camera, rng)
    return replace(
        independent,
        background=0.8 * view.background + 0.2 * independent.background,
        yaw=view.yaw + rng.normal(0, 0.25),
        exposure=0.8 * view.exposure + 0.2 * independent.exposure,
    )


def _draw_pedestrian(draw: ImageDraw.ImageDraw, appearance: _Appearance, view: _View) -> None:
    yaw, stride = view.yaw, view.stride
    half_width = appearance.half_width * (0.7 + 0.3 * abs(np.cos(yaw)))
    is_front_visible = np.cos(yaw) > -0.3

    def to_canvas(*coordinates: float) -> list[float]:
        origin = np.resize([view.centre_x, view.top_y], len(coordinates))
        return (_SUPERSAMPLING * (origin + view.scale * np.array(coordinates))).tolist()

    shin_color = appearance.skin_color if appearance.has_shorts else appearance.trouser_color
    arm_color = appearance.shirt_color if appearance.has_sleeves else appearance.skin_color
    for side in (-1, 1):
        hip_x, foot_x = side * half_width / 2, side * (half_width / 2 + stride)
        knee_x, leg_width = (hip_x + foot_x) / 2, int(_SUPERSAMPLING * half_width * 0.85)
        draw.line(to_canvas(knee_x, 86, foot_x, 114), shin_color, leg_width - 2)
        draw.line(to_canvas(hip_x, 60, knee_x, 88), appearance.trouser_color, leg_width)
        draw.ellipse(to_canvas(foot_x - 5, 112, foot_x + 5, 118), appearance.hair_color)
        shoulder_x, hand_x = side * (half_width + 1), side * (half_width + 3 - stride / 2)
        draw.line(to_canvas(shoulder_x, 24, hand_x, 62), arm_color, 9)
    draw.rounded_rectangle(to_canvas(-half_width, 19, half_width, 64), 8, appearance.shirt_color)
    if appearance.pattern == "stripes":
        for y in range(25, 62, 8):
            draw.rectangle(to_canvas(-half_width, y, half_width, y + 3), appearance.accent_color)
    elif appearance.pattern != "plain" and is_front_visible:
        box = (-3, 20, 3, 63) if appearance.pattern == "jacket" else (-5, 30, 5, 41)
        draw.rectangle(to_canvas(*box), appearance.accent_color)
    if appearance.has_bag:
        x = half_width * np.sin(yaw)
        draw.rounded_rectangle(to_canvas(x - 5, 42, x + 5, 62), 4, appearance.accent_color)
    draw.ellipse(to_canvas(-7, 0, 7, 18), appearance.hair_color)
    if is_front_visible:
        draw.ellipse(to_canvas(-5, 5, 5, 19), appearance.skin_color)


def _render_image(
    appearance: _Appearance, camera: _Camera, view: _View, rng: np.random.Generator
) -> np.ndarray:
    size = _SUPERSAMPLING * _WIDTH, _SUPERSAMPLING * _HEIGHT
    background = np.clip(view.background, 0, 255)
    canvas = Image.fromarray(background.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    _draw_pedestrian(ImageDraw.Draw(canvas), appearance, view)
    scene = np.asarray(canvas.reduce(_SUPERSAMPLING)) / 255
    exposed = scene**camera.gamma * camera.gain * view.exposure
    return np.clip(255 * exposed + rng.normal(0, 4, exposed.shape), 0, 255).astype(np.uint8)


def _schedule_tracks(
    ids: np.ndarray, cameras: np.ndarray, duration: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the id and the start time of each track, given its identity and camera.

    Track ids count from 1 in each camera, in order of time. One identity's tracks never overlap.
    """
    start_times, track_ids = np.empty(len(ids)), np.empty(len(ids), int)
    identities = np.unique(ids)
    for identity in identities:
        indices = rng.permutation(np.flatnonzero(ids == identity))
        arrival = rng.uniform(0, duration * len(identities) / _CONCURRENT_PEOPLE)
        start_times[indices] = arrival + np.cumsum(duration * rng.uniform(1.5, 3, len(indices)))
    for camera in np.unique(cameras):
        track_ids[cameras == camera] = start_times[cameras == camera].argsort().argsort() + 1
    return track_ids, _START_SECONDS + start_times.round(3)


def make_pedestrians(
    n_people: int = 200,
    *,
    n_cameras: int = 2,
    n_shots: int = 1,
    n_tracks: int | None = None,
    cross_camera_fraction: float = 1.0,
    random_state: int | None = 0,
) -> Dataset:
    """Generate a data set of synthetic pedestrian images.

    Each identity has fixed clothing, each camera has fixed lighting, and each image or track has a
    random pose and background. No image shows a real person.

    Parameters
    ----------
    n_people : int, default=200
        Number of identities.
    n_cameras : int, default=2
        Number of cameras. With more than one, camera 0 provides the queries and the others
        provide the gallery.
    n_shots : int, default=1
        Number of images per identity and camera or, with `n_tracks`, of frames per track.
    n_tracks : int, default=None
        Number of tracks per identity and camera. It sets `tracks`, which count from 1 in each
        camera, and `timestamps`. None makes independent images.
    cross_camera_fraction : float, default=1.0
        Fraction of the identities that appear in every camera. Each other one appears in one.
    random_state : int or None, default=0
        Seed for the clothing, poses and noise.

    Returns
    -------
    data : Dataset
        `images` is a uint8 array of shape (n_images, 128, 48, 3), ordered by identity, camera,
        track and frame. `ids` and `cameras` are integers starting at 0.

    Examples
    --------
    >>> make_pedestrians(5)
    Dataset(layout='synthetic', images=10, people=5, cameras=2, distractors=0)
    >>> make_pedestrians(5, n_shots=3, n_tracks=2).summary()["tracks"]
    20
    """
    if n_tracks is not None and n_tracks < 1:
        raise ValueError(f"n_tracks must be None or at least 1, got {n_tracks}")
    if not 0 <= cross_camera_fraction <= 1:
        raise ValueError(f"cross_camera_fraction must be in [0, 1], got {cross_camera_fraction}")
    rng = np.random.default_rng(random_state)
    appearances = [_sample_appearance(rng) for _ in range(n_people)]
    camera_models = [_make_camera(camera_index) for camera_index in range(n_cameras)]
    # Without tracks, each image is rendered as a track of 1 frame.
    track_count, frame_count = (n_shots, 1) if n_tracks is None else (n_tracks, n_shots)
    ids, cameras, _ = np.indices((n_people, n_cameras, track_count)).reshape(3, -1)
    if (crossing_count := round(cross_camera_fraction * n_people)) < n_people:
        ranks = rng.permutation(n_people)[ids]
        is_visible = (ranks < crossing_count) | (ranks % n_cameras == cameras)
        ids, cameras = ids[is_visible], cameras[is_visible]
    images = []
    for identity, camera_index in zip(ids, cameras, strict=True):
        view = _sample_view(camera := camera_models[camera_index], rng)
        for frame_index in range(frame_count):
            view = _advance_view(view, camera, rng) if frame_index else view
            images.append(_render_image(appearances[identity], camera, view, rng))
    tracks = timestamps = None
    if n_tracks is not None:
        track_ids, start_times = _schedule_tracks(ids, cameras, frame_count * _FRAME_SECONDS, rng)
        tracks = track_ids.repeat(frame_count)
        timestamps = np.add.outer(start_times, _FRAME_SECONDS * np.arange(frame_count)).ravel()
    ids, cameras = ids.repeat(frame_count), cameras.repeat(frame_count)
    return Dataset(
        ids,
        cameras,
        np.array(images),
        layout="synthetic",
        roles=np.where(cameras == 0, QUERY, GALLERY) if n_cameras > 1 else None,
        tracks=tracks,
        timestamps=timestamps,
    )

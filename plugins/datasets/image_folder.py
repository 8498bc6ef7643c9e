import mimetypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from pydantic import Field

from bench.api import MAX_DATA_BYTES, MAX_SIDE, Array, Data, Dataset, InputError, Samples, numbered

_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MAX_PIXELS = 64_000_000
_SIDE_OF_MIXED = 32


class ImageFolder(Dataset):
    """Your images, in a folder for each class. Above those there may be `train` and `test`."""

    path: Path
    """The folder."""
    size: int | None = Field(default=None, ge=4, le=MAX_SIDE)
    """Scale and crop to a square of this side. By default a shared size is kept, and mixed ones become 32."""

    def load(self, data_dir: Path) -> Data:
        parts = [_labelled_files(folder) for folder in _parts(self.path)]
        # Headers first, so that a refusal does not wait for any decoding.
        headers = [_header(file) for part in parts for file in part]
        sizes, colour = {size for size, _ in headers}, any(colour for _, colour in headers)
        size = sizes.pop() if len(sizes) == 1 and not self.size else (self.size or _SIDE_OF_MIXED,) * 2
        if max(size) > MAX_SIDE or len(headers) * size[0] * size[1] * (1 + 2 * colour) > MAX_DATA_BYTES:
            raise InputError(
                f"{self.path}: {len(headers):,} images of {size[0]}×{size[1]} are past the limit of "
                f"{MAX_SIDE} pixels a side and {MAX_DATA_BYTES >> 30} GB; set a smaller `size`"
            )
        data = numbered(
            *(
                Samples(
                    np.stack([_pixels(file, size, colour) for file in part]),
                    np.array([name.casefold() for name in part.values()]),
                )
                for part in parts
            )
        )
        spelled = {name.casefold(): name for part in reversed(parts) for name in part.values()}
        ids = np.array([file.relative_to(self.path).as_posix() for part in parts for file in part])
        return replace(data, classes=[spelled[name] for name in data.classes or ()], ids=ids)


def _visible(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir")))
    return sorted(found, key=lambda path: (path.name.casefold(), path.name))


def _parts(root: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"there is no folder {root}")
    folders = {path.name.casefold(): path for path in _visible(root) if path.is_dir()}
    # A class may be named train, but then it holds images and no folders.
    if "train" not in folders or not any(path.is_dir() for path in _visible(folders["train"])):
        return [root]
    if others := [path.name for name, path in folders.items() if name not in ("train", "test")]:
        raise InputError(f"beside train, {root} may hold only test, not {others[0]!r}; move or rename it")
    return [folders[name] for name in ("train", "test") if name in folders]


def _labelled_files(root: Path) -> dict[Path, str]:
    labelled: dict[Path, str] = {}
    for path in _visible(root):
        files = list(_images(path))
        if path.is_dir() != bool(files):
            fault = "holds no images" if path.is_dir() else "is in no class's folder"
            raise InputError(f"{path} {fault}; expected a folder of images for each class")
        labelled |= dict.fromkeys(files, path.name.strip())
    if not labelled:
        raise InputError(f"{root} is empty; expected a folder of images for each class")
    return labelled


def _images(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for inner in _visible(path):
            yield from _images(inner)
    elif path.suffix.lower() in _SUFFIXES:
        yield path
    elif (mimetypes.guess_type(path)[0] or "").startswith("image/"):
        raise InputError(f"{path} is in a format that is not read; convert it to PNG or JPEG")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = InputError(f"{path} is past the limit of {_MAX_PIXELS // 10**6} million pixels")
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > _MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError) as error:
        raise InputError(f"cannot read the image {path}: {error}") from error


def _header(path: Path) -> tuple[tuple[int, int], bool]:
    """Its size when upright, and whether it may have colour."""
    with _opened(path) as image:
        if image.mode == "F":
            raise InputError(f"{path} has floating-point pixels of no known range; save it with 8 or 16 bits")
        on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size[:: -1 if on_its_side else 1], Image.getmodebase(image.mode) != "L"  # type: ignore[return-value]


def _pixels(path: Path, size: tuple[int, int], colour: bool) -> Array:
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them
            image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = ImageOps.fit(image.convert("RGB" if colour else "L"), size, Image.Resampling.LANCZOS)
        return np.atleast_3d(np.asarray(image))

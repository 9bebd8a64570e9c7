"""The examples see an image as a viewer shows it, on white."""

import struct
import zlib

import numpy as np
import pytest
from compilers import built, output_of, run
from PIL import ExifTags, Image, ImageOps

SIDE = 16
LEVELS = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 4), np.uint8)


def seen(path):
    levels = output_of(built("examples/image_planes"), SIDE, path).split()
    return np.array(levels, int).reshape(3, SIDE, SIDE).transpose(1, 2, 0)


def on_white(colours, alpha):
    return colours * (alpha / 255) + (255 - alpha.astype(int))


def write_png(path, samples, colour_type, chunks=(), size=None):
    """Pillow writes neither colours of 16 bits, nor a header that promises more than there is."""
    height, width = size or samples.shape[:2]
    header = struct.pack(">2I5B", width, height, 8 * samples.itemsize, colour_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(samples.dtype.newbyteorder(">")).tobytes() for row in samples)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, data in [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]:
            file.write(struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data)))
    return path


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_upright(orientation, byte_order, progressive, tmp_path):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[ExifTags.Base.Make] = "a phone"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(LEVELS[..., :3]).resize((37, 22)).save(tmp_path / "phone.jpg", exif=exif, progressive=progressive)
    ImageOps.exif_transpose(Image.open(tmp_path / "phone.jpg")).save(tmp_path / "upright.png")
    assert np.abs(seen(tmp_path / "phone.jpg") - seen(tmp_path / "upright.png")).max() <= 1


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("colour_type", "channels"), [(6, 3), (4, 1)], ids=["colour", "grey"])
def test_an_alpha_channel_is_laid_on_white(colour_type, channels, bits, tmp_path):
    levels = LEVELS[..., : channels + 1]
    path = write_png(tmp_path / "alpha.png", levels if bits == 8 else levels.astype(np.uint16) * 257, colour_type)
    assert np.abs(seen(path) - on_white(levels[..., :-1], levels[..., -1:])).max() <= 1


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("colour_type", "channels"), [(2, 3), (0, 1)], ids=["colour", "grey"])
def test_a_transparent_colour_is_white(colour_type, channels, bits, tmp_path):
    levels = LEVELS[..., :channels] // 128 * 100
    samples = levels if bits == 8 else levels.astype(np.uint16) * 257
    path = write_png(tmp_path / "keyed.png", samples, colour_type, [(b"tRNS", samples[0, 0].astype(">u2").tobytes())])
    assert (seen(path) == np.where((levels == levels[0, 0]).all(2, keepdims=True), 255, levels)).all()


def test_a_palette_with_transparency_is_laid_on_white(tmp_path):
    palette = LEVELS.reshape(256, 4)
    chunks = [(b"PLTE", palette[:, :3].tobytes()), (b"tRNS", palette[:, 3].tobytes())]
    path = write_png(tmp_path / "palette.png", np.arange(256, dtype=np.uint8).reshape(SIDE, SIDE), 3, chunks)
    assert np.abs(seen(path) - on_white(LEVELS[..., :3], LEVELS[..., 3:])).max() <= 1


@pytest.mark.parametrize("size", [(65_535, 2), (2, 65_535)])
def test_the_longest_side_is_read_to_its_end(size, tmp_path):
    image = Image.fromarray(LEVELS).resize(size, Image.Resampling.NEAREST)
    image.save(tmp_path / "long.png")
    Image.alpha_composite(Image.new("RGBA", size, "white"), image).convert("RGB").save(tmp_path / "shown.png")
    assert np.abs(seen(tmp_path / "long.png") - seen(tmp_path / "shown.png")).max() <= 1


def test_what_cannot_be_shown_is_refused_with_the_cause(tmp_path):
    def complaint(path):
        result = run(built("examples/image_planes"), SIDE, path)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert result.stderr.startswith(f"can't read {path}: ")
        return result.stderr

    for size in (1, 65_536), (15_000, 15_000):
        assert "over the limit" in complaint(write_png(tmp_path / "huge.png", LEVELS, 6, size=size))
    photo = Image.fromarray(LEVELS[..., :3]).resize((300, 300))
    photo.save(tmp_path / "other.png", "GIF")
    assert "no JPEG or PNG" in complaint(tmp_path / "other.png")
    for name, progressive in ("cut.png", False), ("cut.jpg", False), ("cut.jpg", True):
        path = tmp_path / name
        photo.save(path, progressive=progressive)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        assert "cut short" in complaint(path)
        path.write_bytes(b"")
        assert "it is empty" in complaint(path)

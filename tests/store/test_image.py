import numpy as np
import pytest
import zarr
from ome_zarr_models.v05.image import Image as OmeImage
from PIL import Image as Pillow
from scipy import ndimage

from hgdist.errors import DamageError
from hgdist.imaging.geometry import Box, Mask
from hgdist.imaging.pyramid import Grid, Pyramid, read_halved
from hgdist.imaging.resample import halve
from hgdist.store.image import Image
from hgdist.store.result import Result
from hgdist.store.shards import encode_shard


def smooth_picture(height, width, seed=0):
    noise = np.random.default_rng(seed).normal(size=(height, width, 3))
    return (128 + 60 * ndimage.gaussian_filter(noise, (1, 1, 0))).clip(0, 255).astype(np.uint8)


def plain_halve(rgb):
    even = np.pad(rgb, [(0, len(rgb) % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge").astype(int)
    return (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2] + 2) // 4


def random_boxes(shape, count=20):
    rng = np.random.default_rng(1)
    for _ in range(count):
        (top, bottom), (left, right) = (sorted(rng.choice(side + 1, 2, replace=False).tolist()) for side in shape)
        yield Box(top, left, bottom, right)


@pytest.fixture
def stored(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 256, (701, 4500, 3), np.uint8)[:, :4001]
    image = Image(Result(f"{tmp_path}/a.ome.zarr"), Grid(*rgb.shape[:2], 0.5), 0)
    record = image.commit({}, [image.write_block(0, block, rgb[block.slices]) for block in image.blocks(0)])
    return Image.from_record(image.result, record), rgb


def test_zarr_reads_every_level_and_the_validator_accepts_it(stored):
    image, rgb = stored
    group = zarr.open_group(image.result.url, mode="r")
    scales = [d.coordinateTransformations[0].scale for d in OmeImage.from_zarr(group).datasets[0]]
    assert scales == [[1, 0.5 * 2**level, 0.5 * 2**level] for level in range(4)]
    for level in range(4):
        assert np.array_equal(group[str(level)][:].transpose(1, 2, 0), rgb)
        rgb = plain_halve(rgb)


def test_any_box_reads_back(stored):
    image, rgb = stored
    for box in random_boxes(rgb.shape[:2]):
        assert np.array_equal(image.read_level(0, box), rgb[box.slices])


def test_a_held_box_serves_the_stored_pixels_of_every_coarser_level_with_one_read(stored):
    image, _ = stored
    reads = []
    counted = Pyramid(image.grid, lambda level, box: reads.append(level) or image.read_level(level, box))
    whole, part = counted.holding(0, Box(-9, -9, 9999, 9999)), image.pyramid().holding(1, Box(30, 101, 300, 1801))
    for level in range(4):
        shape = image.grid.level_shape(level)
        for box in [Box.of(shape), *random_boxes(shape)]:
            expected = image.read_level(level, box)
            assert np.array_equal(whole.read_level(level, box), expected)
            assert np.array_equal(part.read_level(level, box), expected)
    assert reads == [0]


def test_each_side_of_a_shard_lies_in_one_run_of_bytes():
    index = np.frombuffer(encode_shard(np.zeros((2048, 2048, 3), np.uint8), 2048)[-260:-4], "<u8").reshape(4, 4, 2)
    for side in index[0], index[:, -1], index[-1], index[1:, 0]:
        assert np.ptp(side[:, 0]) == side[1:, 1].sum()


@pytest.mark.parametrize("fault", ["deleted", "truncated", "flipped"])
def test_a_damaged_shard_is_never_read_as_pixels(stored, tmp_path, fault):
    image, _ = stored
    shard = tmp_path / "a.ome.zarr/0/c/0/0/0"
    data = bytearray(shard.read_bytes())
    data[1000] ^= 1
    shard.unlink() if fault == "deleted" else shard.write_bytes(data if fault == "flipped" else data[:-100])
    with pytest.raises(DamageError):
        image.read_level(0, Box(0, 0, 10, 10))
    assert image.result.verify() is None


@pytest.mark.parametrize("mpp", [0.3, 0.52, 0.8, 1.0])
def test_lanczos_equals_pillows_and_does_not_depend_on_the_box(mpp):
    rgb = smooth_picture(312, 416)
    pyramid = Pyramid.from_array(rgb, 0.5)
    whole = pyramid.read(mpp)
    height, width = whole.shape[:2]
    padded = Pillow.fromarray(np.pad(rgb, [(0, 2), (0, 2), (0, 0)], "edge"))
    expected = padded.resize((width, height), Pillow.LANCZOS, (0, 0, width * mpp / 0.5, height * mpp / 0.5))
    assert np.abs(whole.astype(int) - np.asarray(expected))[8:-8, 8:-8].max() <= 1
    for box in random_boxes(whole.shape[:2]):
        assert np.array_equal(pyramid.read(mpp, box), whole[box.slices])


def test_halving_in_pieces_equals_halving_whole():
    rgb = np.random.default_rng(0).integers(0, 256, (2101, 2303, 3), np.uint8)
    whole = halve(halve(rgb))
    assert np.array_equal(read_halved(lambda box: rgb[box.slices], rgb.shape[:2], 2, Box.of(whole.shape)), whole)


@pytest.mark.parametrize(("mpp", "level"), [(0.23, 1), (0.25, 1), (0.263, 1), (0.35, 0), (0.499, 0), (1.05, 0)])
def test_measured_pixels_come_from_a_level_about_twice_as_fine(mpp, level):
    assert Grid(50_000, 50_000, mpp).level_for(1.0) == level


def test_mask_areas_count_cut_pixels_in_part():
    mask = Mask(np.array([[True, False], [True, True]]), 8)
    assert mask.areas_um2(12, (16, 15)).tolist() == [[64 + 32 + 16, 12], [48, 12]]

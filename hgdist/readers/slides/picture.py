"""PNG and JPEG, which can only be decoded whole."""

from functools import cached_property

import imagecodecs
import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from hgdist.errors import SlideError
from hgdist.imaging.geometry import Box
from hgdist.readers.slides import scale
from hgdist.readers.slides.access import open_file, read_ranges
from hgdist.readers.slides.colour import Colours, Model
from hgdist.readers.slides.slide import COPY_AGAIN, File, Header, Slide, check_decoded_size

PNG_DEPTH_AT = 24
MOST_JPEG_PIXELS_A_BYTE = 512  # each 8 × 8 block takes a bit at least


class Picture(Slide):
    """Decoded on the first read and kept until it is closed. EXIF orientation is not applied."""

    def __init__(self, files: tuple[File, ...], *, png: bool) -> None:
        self.files, self.url, self.png = files, files[0].url, png
        with open_file(files[0]) as stream:
            depth = stream.read(PNG_DEPTH_AT + 1)[-1]
            stream.seek(0)
            try:
                image = (PngImageFile if png else JpegImageFile)(stream)  # not Image.open, which has a limit of its own
            except (SyntaxError, OSError) as error:
                raise SlideError(f"its header is truncated or damaged ({error}). {COPY_AGAIN}") from None
        width, height = image.size
        self.model: Model = "cmyk" if image.mode == "CMYK" else "rgb" if image.mode in ("RGB", "RGBA", "P") else "grey"
        self.colours = Colours(
            self.model,
            bits=16 if png and depth == 16 else 8,
            alpha="straight",
            profile=image.info.get("icc_profile"),
            pixels=height * width,
        )
        palette = np.frombuffer(bytes(image.palette.palette), np.uint8).reshape(-1, 3) if image.palette else None
        stated = scale.state(*(scale.from_density(float(dpi), "inch") for dpi in image.info.get("dpi", (0, 0))))
        self.header = Header(
            height,
            width,
            scale.trust(stated),
            "png" if png else "jpeg",
            colour=Colours(self.model, palette=palette).is_colour,
            by_range=False,
            icc=self.colours.icc,
            stated_mpp=stated,
        )
        samples = 4 if image.mode == "P" else len(image.getbands())
        check_decoded_size(f"an image of {width:,} × {height:,}", height * width * samples * self.colours.bits // 8)
        if not png and height * width > files[0].size * MOST_JPEG_PIXELS_A_BYTE:
            raise SlideError(f"the file is truncated: it is too short for {width:,} × {height:,} pixels. {COPY_AGAIN}")

    def close(self) -> None:
        vars(self).pop("_samples", None)

    def _read(self, box: Box) -> np.ndarray:
        return self.colours.to_srgb(self._samples[box.slices].copy())

    @cached_property
    def _samples(self) -> np.ndarray:
        [data] = read_ranges(self.files[0], [(0, self.files[0].size)])
        try:
            if self.png:
                return np.atleast_3d(imagecodecs.png_decode(data))  # type: ignore[arg-type]
            # Strict, since libjpeg would otherwise paint what is missing grey and say nothing.
            samples = simplejpeg.decode_jpeg(data, self.model.replace("grey", "gray"), strict=True)
        except (ValueError, imagecodecs.PngError) as error:
            raise SlideError(f"the file is truncated or damaged ({error}). {COPY_AGAIN}") from None
        return np.invert(samples, out=samples) if self.model == "cmyk" else samples  # JPEG stores inks inverted

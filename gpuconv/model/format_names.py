"""The names that V4L2 gives to gpuconv's pixel formats, and the names that are refused because they can mislead."""

BAYER_ORDERS = ("rggb", "bggr", "grbg", "gbrg")

# Each format has V4L2's FourCCs, and the ends of its identifiers, such as XBGR32 for V4L2_PIX_FMT_XBGR32. Those do not
# always spell the order in memory. XR30 and XB30 are DRM's. Names that are already in the format table are left out.
_V4L2 = {
    "i420": "ym12 yuv420 yuv420m",
    "yv12": "ym21 yvu420 yvu420m",
    "i422": "ym16 yuv422m",
    "yv16": "ym61 yvu422m",
    "i444": "ym24 yuv444m",
    "yv24": "ym42 yvu444m",
    "nv12": "nm12 nv12m",
    "nv21": "nm21 nv21m",
    "nv16": "nm16 nv16m",
    "nv61": "nm61 nv61m",
    "yuv411p": "411p",
    "yuv410p": "yuv9 yuv410",
    "gray10": "y10",
    "gray12": "y12",
    "gray14": "y14",
    "gray10p": "y10p",
    "gray12p": "y12p",
    "rgba": "ab24 rgba32",
    "bgra": "ar24 abgr32",
    "argb": "ba24 argb32",
    "abgr": "ra24 v4l2_pix_fmt_bgra32",
    "rgbx": "xb24 rgbx32",
    "bgrx": "xr24 xbgr32",
    "xrgb": "bx24 xrgb32",
    "xbgr": "rx24 v4l2_pix_fmt_bgrx32",
    "rgb565": "rgbp",
    "x2rgb10": "xr30",
    "x2bgr10": "xb30",
}
# The FourCCs of the four orders at each depth. The packed ones for GRBG and GBRG differ only in their case.
_BAYER_FOURCCS = {
    "8": "rggb ba81 grbg gbrg",
    "10": "rg10 bg10 ba10 gb10",
    "12": "rg12 bg12 ba12 gb12",
    "14": "rg14 bg14 gr14 gb14",
    "16": "rg16 byr2 gr16 gb16",
    "10p": "praa pbaa pgAA pGAA",
    "12p": "prcc pbcc pgCC pGCC",
}
V4L2_NAMES = {alias: name for name, aliases in _V4L2.items() for alias in aliases.split()} | {
    alias: f"bayer_{order}{depth}"
    for depth, fourccs in _BAYER_FOURCCS.items()
    for order, fourcc in zip(BAYER_ORDERS, fourccs.split(), strict=True)
    for alias in (fourcc, f"s{order}{depth}", f"{order}{depth}")
}

# These names mean different things to different programs. Each has the advice that its error gives.
MISLEADING_NAMES = {
    "y444": "i444 for GStreamer's planar Y444. V4L2's Y444 is packed, with 4-bit samples, and is not supported",
    "bgra32": "bgra or abgr, whichever is the order in memory. For V4L2's BGRA32, that is abgr",
    "bgrx32": "bgrx or xbgr, whichever is the order in memory. For V4L2's BGRX32, that is xbgr",
    "pgaa": "pGAA (bayer_gbrg10p) or pgAA (bayer_grbg10p), in that exact case",
    "pgcc": "pGCC (bayer_gbrg12p) or pgCC (bayer_grbg12p), in that exact case",
}

"""The file formats that FFmpeg may open, and the arguments that open one safely."""

import math
from fractions import Fraction

from gpuconv.model.geometry import MAX_PIXELS

# These are streams of frames without a container, so their frames have no timestamps.
_BARE_STREAMS = (
    "apv,av1,avs2,avs3,cavsvideo,dirac,dnxhd,evc,h261,h263,h264,hevc,ipu,jpeg_pipe,m4v,mjpeg,mjpeg_2000,mpegvideo,"
    "mpjpeg,obu,vc1,vvc"
)
BARE_STREAMS = tuple(_BARE_STREAMS.split(","))
_CONTAINERS = (
    "apng,asf,avi,cine,dhav,dv,flv,gif,gxf,hxvs,ifv,iv8,ivf,ivr,kux,live_flv,lmlm4,luodat,lvf,lxf,"
    "matroska,mgsts,mlv,mov,mpeg,mpegts,msnwctcp,mtv,mv,mxf,nc,nsv,nut,nuv,ogg,pmp,pva,r3d,rm,sdr2,smjpeg,swf,ty,"
    "vc1test,vividas,vivo,wtv,yuv4mpegpipe"
)
_GAME_FORMATS = (
    "4xm,anm,argo_brp,avs,bethsoftvid,bfi,bink,c93,cdxl,dfa,dsicin,dxa,ea,film_cpk,flic,gdv,hnm,idcin,iff,ipmovie,jv,"
    "mm,mods,moflex,paf,pdv,psxstr,rl2,roq,rpl,sga,siff,simbiosis_imx,smk,smush,thp,tiertexseq,tmv,usm,vmd,wc3movie,"
    "wsvqa,xmv,yop"
)
_IMAGES = (
    "dds_pipe,dpx_pipe,exr_pipe,hdr_pipe,j2k_pipe,jpegls_pipe,pam_pipe,pbm_pipe,pcx_pipe,pfm_pipe,pgm_pipe,phm_pipe,"
    "ppm_pipe,psd_pipe,qoi_pipe,sgi_pipe,sunrast_pipe"
)
# Audio files are allowed so that their error says "no video stream", and not that the format is unknown.
_AUDIO = "aac,ac3,aiff,amr,ape,au,caf,dts,eac3,flac,mp3,w64,wav,wv"
# Each of these demuxers reads one file and no other. Playlists, concat scripts and drawings can name other files, so
# they are left out. JPEG XL is left out because its demuxer can hang on good files.
_DEMUXERS = ",".join((_BARE_STREAMS, _CONTAINERS, _GAME_FORMATS, _IMAGES, _AUDIO))


def input_arguments(length: int | None = None) -> list[str]:
    """Return the arguments that read the file on standard input, or only its first `length` bytes.

    No protocol that opens files is allowed, so FFmpeg cannot read any other file that this file names.
    """
    return [
        *("-protocol_whitelist", "fd,subfile", "-format_whitelist", _DEMUXERS, "-max_pixels", str(MAX_PIXELS)),
        *("-noautorotate", "-i", f"subfile,,start,0,end,{length},,:fd:" if length else "fd:"),
    ]


def seek_arguments(seconds: Fraction) -> list[str]:
    """Return the arguments that start at the last keyframe at or before this time on the file's clock."""
    return ["-seek_timestamp", "1", "-noaccurate_seek", "-ss", f"{math.ceil(seconds * 10**6)}us"]

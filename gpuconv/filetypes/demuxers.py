"""The file formats that FFmpeg may open, and the arguments that open one safely."""

import math
from fractions import Fraction

from gpuconv.model.geometry import MAX_PIXELS

# Streams of frames with no container, and so no times.
BARE_STREAMS = (
    "apv,av1,avs2,avs3,cavsvideo,dirac,dnxhd,evc,h261,h263,h264,hevc,ipu,jpeg_pipe,m4v,mjpeg,mjpeg_2000,mpegvideo,"
    "mpjpeg,obu,vc1,vvc"
)
_CONTAINERS = (
    "apng,asf,avi,cine,dhav,dv,flv,gif,gxf,hxvs,ifv,iv8,ivf,ivr,kux,live_flv,lmlm4,luodat,lvf,lxf,"
    "matroska,mgsts,mlv,mov,mpeg,mpegts,msnwctcp,mtv,mv,mxf,nc,nsv,nut,nuv,ogg,pmp,pva,r3d,rm,sdr2,smjpeg,swf,ty,"
    "vc1test,vividas,vivo,wtv,yuv4mpegpipe"
)
_GAMES = (
    "4xm,anm,argo_brp,avs,bethsoftvid,bfi,bink,c93,cdxl,dfa,dsicin,dxa,ea,film_cpk,flic,gdv,hnm,idcin,iff,ipmovie,jv,"
    "mm,mods,moflex,paf,pdv,psxstr,rl2,roq,rpl,sga,siff,simbiosis_imx,smk,smush,thp,tiertexseq,tmv,usm,vmd,wc3movie,"
    "wsvqa,xmv,yop"
)
_PICTURES = (
    "dds_pipe,dpx_pipe,exr_pipe,j2k_pipe,jpegls_pipe,pam_pipe,pbm_pipe,pcx_pipe,pgm_pipe,ppm_pipe,psd_pipe,"
    "qoi_pipe,sgi_pipe,sunrast_pipe"
)
_SOUNDS = "aac,ac3,aiff,amr,ape,au,caf,dts,eac3,flac,mp3,w64,wav,wv"  # so that these fail for the right reason
# Each reads one file and no other, unlike a playlist, a concat script or a drawing. JPEG XL's can hang on good files.
_DEMUXERS = ",".join((BARE_STREAMS, _CONTAINERS, _GAMES, _PICTURES, _SOUNDS))


def input_arguments(length: int | None = None) -> list[str]:
    """The file is on standard input, and no protocol that opens files is allowed, so nothing that it names is read."""
    return [
        *("-protocol_whitelist", "fd,subfile", "-format_whitelist", _DEMUXERS, "-max_pixels", str(MAX_PIXELS)),
        *("-noautorotate", "-i", f"subfile,,start,0,end,{length},,:fd:" if length else "fd:"),
    ]


def seek_arguments(seconds: Fraction) -> list[str]:
    return ["-seek_timestamp", "1", "-noaccurate_seek", "-ss", f"{math.ceil(seconds * 10**6)}us"]

import os

# If gpuconv is kept from using AVX-512, so are libyuv and OpenCV. OpenCV reads these variables as it is imported.
WITHOUT_AVX512 = os.environ.get("GPUCONV_CPU_ISA") == "avx2"
if WITHOUT_AVX512:
    os.environ |= {"OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX", "OPENCV_IPP": "avx2"}

# shellcheck shell=bash
# What the scripts share: installing, downloading, finding CUDA, and building. Their own messages go to stderr.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
builds=${TENON_BUILDS:-$root/build}
PATH=$PATH:/usr/local/cuda/bin

say() { printf '%s\n' "$*" >&2; }
die() {
  say "error: $*"
  exit 1
}

# quietly WHAT COMMAND...: shows the command's output only if it fails.
quietly() {
  local what=$1 output
  shift
  output=$("$@" 2>&1) || {
    say "$output"
    die "$what failed"
  }
}

has_header() { printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${CXX:-g++}" -E -x c++ - >/dev/null 2>&1; }

is_present() {
  case $1 in
  g++ | chromium | clang | clang-format | clang-tidy | cmake | curl | file | git | pkgconf | shellcheck) command -v "$1" >/dev/null ;;
  libclang-rt-dev) compgen -G "$(clang++ -print-runtime-dir 2>/dev/null)/libclang_rt.asan*" >/dev/null ;;
  ninja-build) command -v ninja >/dev/null ;;
  g++-aarch64-linux-gnu) command -v aarch64-linux-gnu-g++ >/dev/null ;;
  g++-mingw-w64-x86-64-posix) command -v x86_64-w64-mingw32-g++-posix >/dev/null ;;
  wine | wine64) command -v wine >/dev/null ;;
  libc++-dev | libc++abi-dev) clang++ -stdlib=libc++ -E -x c++ -include cxxabi.h -include vector /dev/null >/dev/null 2>&1 ;;
  libdlpack-dev) has_header dlpack/dlpack.h ;;
  qemu-user) command -v qemu-aarch64 >/dev/null ;;
  libeigen3-dev) has_header eigen3/Eigen/Core ;;
  libboost-dev) has_header boost/hana.hpp ;;
  nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
  zlib1g-dev) has_header zlib.h ;;
  libsndfile1-dev) has_header sndfile.h ;;
  libpcre2-dev) has_header pcre2.h ;;
  libgdk-pixbuf-2.0-dev) has_header gdk-pixbuf-2.0/gdk-pixbuf/gdk-pixbuf.h ;;
  libstb-dev) has_header stb/stb_easy_font.h ;;
  doctest-dev) has_header doctest/doctest.h ;;
  libbenchmark-dev) has_header benchmark/benchmark.h ;;
  libopenmpi-dev) command -v mpicxx >/dev/null ;;
  openmpi-bin) command -v mpirun >/dev/null ;;
  python3-dev) python3 -c 'import os, sysconfig as s; os.stat(s.get_path("include") + "/Python.h")' 2>/dev/null ;;
  python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
  dataset-fashion-mnist) test -d /usr/share/datasets/fashion-mnist ;;
  *) return 1 ;;
  esac
}

# need PACKAGE...: installs those that are missing, besides what every build needs.
need() {
  local package missing=() as_root=()
  for package in g++ cmake ninja-build libeigen3-dev libboost-dev "$@"; do
    is_present "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  command -v apt-get >/dev/null || die "install these, under your system's names for them: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  say "installing ${missing[*]}"
  quietly "updating the package lists" "${as_root[@]}" apt-get update
  quietly "installing ${missing[*]}" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
}

# need_python MODULE...: sets `python` to one that has these: $PYTHON, python3, or one with requirements.txt installed.
need_python() {
  local check='import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))'
  for python in "${PYTHON:-python3}" "$builds/venv/bin/python"; do
    python=$(command -v "$python") && "$python" -c "$check" "$@" && return 0
  done
  need python3-venv
  say "installing PyTorch and the other Python packages in $builds/venv"
  quietly "making a Python environment" python3 -m venv "$builds/venv"
  python=$builds/venv/bin/python
  quietly "installing Python packages" "$python" -m pip install --no-compile -r "$root/requirements.txt"
}

need_test_packages() {
  need clang curl doctest-dev nlohmann-json3-dev zlib1g-dev libsndfile1-dev libstb-dev libpcre2-dev libbenchmark-dev \
    libdlpack-dev python3-dev libgdk-pixbuf-2.0-dev dataset-fashion-mnist libopenmpi-dev openmpi-bin git pkgconf file qemu-user
}
# shellcheck disable=SC2034
test_modules=(torch torchvision numpy safetensors pytest PIL skimage transformers onnx onnxruntime hatchling nanobind clang material)

# need_conda NAME PACKAGE...: installs those of conda-forge in $builds/NAME.
need_conda() {
  local home=$builds/$1
  shift
  [[ ! -d $home/conda-meta ]] || return 0
  command -v micromamba >/dev/null || die "it needs micromamba, to fetch $*"
  quietly "fetching $*" micromamba create -y -p "$home" --override-channels -c conda-forge "$@"
}

need_eigen_5() { need_conda eigen-5 --no-deps eigen=5.0.1; }

# Puts Emscripten on the PATH, and sets `emscripten` to CMake's flags for it, which follow the `borrowed` ones.
need_emscripten() {
  if ! command -v em-config >/dev/null; then
    need_conda emscripten emscripten=3.1.58 # its 4.0.9 comes with a Binaryen that is too old to optimise with
    export PATH=$builds/emscripten/bin:$PATH CONDA_PREFIX=$builds/emscripten
  fi
  need_eigen_5
  # shellcheck disable=SC2034
  emscripten=("-DEigen3_DIR=$builds/eigen-5/share/eigen3/cmake" "-DCMAKE_TOOLCHAIN_FILE=$(em-config EMSCRIPTEN_ROOT)/cmake/Modules/Platform/Emscripten.cmake")
}

# A toolchain with a C library of its own must not see /usr/include. This links the header-only libraries from there
# into $builds/borrowed, and sets `borrowed` to CMake's flags for finding them.
borrow_headers() {
  local home=$builds/borrowed pair
  mkdir -p "$home"
  ln -sf /usr/include/{boost,doctest,nlohmann} "$home"
  borrowed=(-DEigen3_DIR=/usr/share/eigen3/cmake)
  for pair in Boost::headers nlohmann_json::nlohmann_json; do
    printf 'add_library(%s INTERFACE IMPORTED)\ntarget_include_directories(%s INTERFACE "%s")\n' "$pair" "$pair" "$home" >"$home/${pair%%:*}Config.cmake"
    borrowed+=("-D${pair%%:*}_DIR=$home")
  done
}

# Sets TENON_REFERENCE to PyTorch's numbers, and writes them if they aren't there.
need_reference() {
  export TENON_REFERENCE=${TENON_REFERENCE:-$builds/test/tests/reference}
  [[ ! -d $TENON_REFERENCE ]] || return 0
  need_python torch numpy safetensors
  "$python" "$root/tests/reference/make.py" "$TENON_REFERENCE"
}

# model_folder FOLDER PATTERN: makes the folder, unless it has a config.json in which no line matches the pattern.
model_folder() {
  command -v curl >/dev/null || die "it needs curl"
  mkdir -p -- "$1"
  [[ ! -f $1/config.json ]] || grep -Eq -- "$2" "$1/config.json" || die "$1 holds another model"
}

# fetch REPOSITORY FILE TARGET: from the Hugging Face Hub, or from $HF_ENDPOINT. A target that exists is kept.
fetch() {
  [[ -f $3 ]] && return 0
  say "fetching $2 of $1"
  curl --fail --silent --show-error --location --retry 3 --output "$3.part" \
    "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$2" || die "can't fetch $2 of $1"
  mv -- "$3.part" "$3"
}

# Prints nothing if there is no GPU.
gpu_property() { { nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null || return 0; } | grep -vi 'fail\|no devices' | head -n 1 || true; }

can_build_cuda() { command -v nvcc >/dev/null && nvcc -E -x cu -include cudnn.h /dev/null >/dev/null 2>&1; }

# These let Open MPI run in a container and on few cores, and leave each rank its share of them.
# shellcheck disable=SC2034
mpirun=(mpirun --allow-run-as-root --oversubscribe --bind-to none)

# configure FOLDER cpu|cuda CMAKE-FLAG...
configure() {
  local folder=$1 cuda=(-DTENON_CUDA=OFF) capability
  if [[ $2 == cuda ]]; then
    capability=$(gpu_property compute_cap)
    capability=${capability:-9.0}
    cuda=(-DTENON_CUDA=ON "-DCMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-${capability/./}-real}" "-DCMAKE_CUDA_COMPILER=$(command -v nvcc)")
  fi
  shift 2
  quietly "configuring the build" cmake -S "$root" -B "$folder" -G Ninja -DTENON_NATIVE=ON "${cuda[@]}" "$@"
}

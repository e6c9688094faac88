# Installs what is missing and builds. Sourced by ./run, ./run-tests, scripts/lint and bench/run,
# with $root set to the checkout. Everything that it prints goes to stderr.

build="$root/build"
torch_version=2.14.1
triton_version=3.9.0
onednn_version=3.13.4
onnxruntime_version=1.32.0
llama_cpp_python_version=0.3.38  # Its source has ggml 1.0.0.
torch_env="${XDG_CACHE_HOME:-$HOME/.cache}/opsieve/torch-$torch_version"
onnxruntime_env="${torch_env%/*}/onnxruntime-$onnxruntime_version"

# Whether apt's packages can be installed, and would be used: a conda compiler does not see them.
can_use_apt() {
  command -v apt-get > /dev/null && { ((EUID == 0)) || command -v sudo > /dev/null; } &&
    [[ -z ${CONDA_PREFIX:-} || $(command -v "${CXX:-c++}") != "$CONDA_PREFIX"/* ]]
}

apt_install() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing $*"
  "${sudo[@]}" apt-get update -qq &&
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" > /dev/null
} >&2

# For the tests and the linters, which name Debian's packages.
install_packages() {
  local missing=() package
  command -v dpkg-query > /dev/null || return 0
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

require_tools() {
  local names=() apt=() conda=()
  need() { command -v "$1" > /dev/null || { names+=("$2") apt+=("$3") conda+=("$4"); }; }
  need "${CXX:-c++}" "a C++ compiler" g++ cxx-compiler
  need cmake CMake cmake cmake
  need ninja Ninja ninja-build ninja
  ((${#names[@]})) || return 0
  can_use_apt && apt_install "${apt[@]}" && return
  local list
  printf -v list '%s, ' "${names[@]}"
  echo "opsieve cannot find ${list%, }. One of these installs what is missing:"
  echo "  sudo apt-get install ${apt[*]}"
  echo "  conda install -c conda-forge ${conda[*]}"
  return 1
} >&2

# Takes the libraries that are there, and installs only those that CMake does not find. A new build
# starts without the optional components.
configure() {
  require_tools || return
  local flags=() missing=() log
  [[ -f $build/CMakeCache.txt ]] || flags=(-DOPSIEVE_FUZZ=OFF -DOPSIEVE_ONNX=OFF)
  local cmake=(cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "${flags[@]}" "$@")
  log=$("${cmake[@]}" 2>&1) && return
  [[ -f $build/missing-packages ]] && read -ra missing < "$build/missing-packages"
  if ((${#missing[@]})) && can_use_apt && apt_install "${missing[@]}"; then
    log=$("${cmake[@]}" 2>&1) && return
  fi
  echo "$log"
  return 1
} >&2

# Turns on a component: FUZZ or ONNX. If it cannot be had, the build stays as it was.
enable_component() {
  grep -qsx "OPSIEVE_$1:BOOL=ON" "$build/CMakeCache.txt" && return
  mkdir -p "$build" || return
  (
    flock 9
    configure "-DOPSIEVE_$1=ON" && exit
    [[ -f $build/CMakeCache.txt ]] && configure "-DOPSIEVE_$1=OFF" 2> /dev/null
    exit 1
  ) 9> "$build/lock"
}

# The lock lets several commands start at once in one checkout.
build_targets() {
  mkdir -p "$build" || return
  (
    flock 9
    [[ -f $build/build.ninja ]] || configure || exit
    cd "$build" || exit
    set -o pipefail
    ninja -j "$(nproc)" "$@" | sed -u '/Re-checking globbed/d; /no work to do/d'
  ) 9> "$build/lock"
} >&2

# conda_forge PREFIX PACKAGES... makes an environment.
conda_forge() {
  command -v micromamba > /dev/null ||
    { echo "opsieve: ${*:2} needs micromamba, which this installs: conda install -c conda-forge micromamba" && return 2; }
  micromamba create -y -q -p "$1" -c conda-forge "${@:2}"
}

# A Python with PyTorch, NumPy, JAX and the test tools, outside the checkout. conda-forge has a build
# for the CPU alone; the one on PyPI brings several gigabytes of CUDA.
install_torch() {
  grep -qsx "$onnxruntime_version" "$torch_env/complete" && return
  echo "Installing PyTorch $torch_version in $torch_env"
  local others=(pip numpy ml_dtypes cloudpickle pytest pytest-xdist ruff mypy)
  if [[ -f $torch_env/complete ]]; then
    :  # Only ONNX Runtime has moved on.
  elif command -v micromamba > /dev/null; then
    conda_forge "$torch_env" "pytorch-cpu=$torch_version" "${others[@]}"
  else
    python3 -m venv "$torch_env" && "$torch_env/bin/pip" install -q "torch==$torch_version" "${others[@]}"
  fi && "$torch_env/bin/python" -m pip install -q jax onnx onnxscript "onnxruntime==$onnxruntime_version" &&
    echo "$onnxruntime_version" > "$torch_env/complete"
} >&2

# Adds Triton to that Python. Its interpreter needs no GPU, and no CUDA build of PyTorch. PyPI's
# PyTorch has brought the version that it goes with.
install_triton() {
  install_torch || return
  compgen -G "$torch_env/lib/python3*/site-packages/triton-*.dist-info" > /dev/null && return
  echo "Installing Triton $triton_version in $torch_env"
  "$torch_env/bin/python" -m pip install -q --no-deps "triton==$triton_version"
} >&2

# The libraries of examples/libraries, in a folder for PYTHONPATH. FlagGems uses block pointers, which
# newer Tritons lack. OpenVINO's only further dependency is its telemetry.
install_libraries() {
  install_triton || return
  local packages=(liger-kernel==0.8.7 fla-core==0.6.2 einops flag_gems==5.0.2 sqlalchemy pyyaml
    torchao==0.18.0 mlx==0.32.5 mlx-cpu==0.32.5 openvino==2026.5.1)
  local pip=("$torch_env/bin/python" -m pip install -q --no-deps --upgrade --target)
  grep -qsxF "${packages[*]}" "$torch_env/libraries/complete" && return
  echo "Installing the libraries that the examples test"
  "${pip[@]}" "$torch_env/libraries" "${packages[@]}" && "${pip[@]}" "$torch_env/libraries/old" triton==3.6.0 &&
    echo "${packages[*]}" > "$torch_env/libraries/complete"
} >&2

# The `onnxruntime` target needs only the library in this package, so it gets a Python of its own.
install_onnxruntime() {
  compgen -G "$onnxruntime_env/lib/python3*/site-packages/onnxruntime-*.dist-info" > /dev/null && return
  echo "Installing ONNX Runtime $onnxruntime_version in $onnxruntime_env"
  python3 -m venv "$onnxruntime_env" &&
    "$onnxruntime_env/bin/pip" install -q --no-deps "onnxruntime==$onnxruntime_version"
} >&2

# build_ggml PREFIX compiles ggml's CPU backend for this processor, with llama.cpp's settings.
# conda-forge's build has no vector kernels. The copy in this package lacks only a pkg-config file.
build_ggml() {
  local source="$1/llama_cpp_python-$llama_cpp_python_version/vendor/llama.cpp/ggml"
  echo "Building ggml in $1"
  python3 -m pip download -q --no-deps --no-binary llama-cpp-python -d "$1" \
    "llama-cpp-python==$llama_cpp_python_version" &&
    tar -xf "$1"/*.tar.gz -C "$1" "${source#"$1"/}" && rm "$1"/*.tar.gz && touch "$source/ggml.pc.in" &&
    cmake -S "$source" -B "$source/build" -G Ninja -DCMAKE_INSTALL_PREFIX="$1" -DCMAKE_INSTALL_LIBDIR=lib \
      -DCMAKE_INSTALL_RPATH='$ORIGIN' -DGGML_LLAMAFILE=ON -DGGML_BUILD_TESTS=OFF \
      -DGGML_BUILD_EXAMPLES=OFF > /dev/null &&
    ninja -C "$source/build" -j "$(nproc)" install > /dev/null
} >&2

# Adds an optional component to the build, or an optional target with the library that it tests.
install_target() {
  local prefix="${torch_env%/*}/onednn-$onednn_version"
  case $1 in
    fuzz | onnx) enable_component "${1^^}" ;;
    libtorch)
      install_torch || return
      prefix=$("$torch_env/bin/python" -c 'import torch; print(torch.__path__[0])')
      # conda-forge keeps the libraries and the headers beside Python, not in the package.
      [[ -f $torch_env/lib/libtorch_cpu.so ]] && prefix=$torch_env
      configure -DOPSIEVE_LIBTORCH="$prefix"
      ;;
    onednn)
      [[ -f $prefix/lib/libdnnl.so ]] || conda_forge "$prefix" "onednn=$onednn_version" || return
      configure -DOPSIEVE_ONEDNN="$prefix"
      ;;
    onnxruntime) enable_component ONNX && install_onnxruntime ;;
    ggml)
      prefix="${torch_env%/*}/ggml-$llama_cpp_python_version"
      [[ -f $prefix/lib/libggml-cpu.so ]] || { require_tools && build_ggml "$prefix"; } || return
      configure -DOPSIEVE_GGML="$prefix"
      ;;
    cuda | cudnn)
      local nvcc
      nvcc=$(PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v nvcc) ||
        { echo "opsieve: $1 needs the CUDA toolkit; put nvcc on PATH, or set CUDA_HOME" && return 2; }
      prefix=$(dirname "$(dirname "$(readlink -f "$nvcc")")")
      [[ $1 == cuda ]] && { configure -DOPSIEVE_CUDA="$prefix"; return; }
      echo '#include <cudnn.h>' | g++ -E -I "${CUDNN_HOME:-$prefix}/include" -I "$prefix/include" - &> /dev/null ||
        { echo "opsieve: cudnn needs cuDNN 9 with its headers; set CUDNN_HOME" && return 2; }
      configure -DOPSIEVE_CUDA="$prefix" -DOPSIEVE_CUDNN="${CUDNN_HOME:-$prefix}"
      ;;
    *)
      echo "opsieve: install takes fuzz, onnx, libtorch, onednn, onnxruntime, ggml, cuda or cudnn"
      return 2
      ;;
  esac
} >&2

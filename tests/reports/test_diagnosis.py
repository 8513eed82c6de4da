from pathlib import Path

import pytest
import yaml

from gpumatrix.reports.diagnosis import diagnose, read_report

PUBLIC = sorted(path.parent for path in Path(__file__).parent.glob("public/*/report.txt"))
HOPPER_KERNEL = "CUDA error (flash-attention/hopper/flash_fwd_launch_template.h:188): invalid argument\n"
FAILED = "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n"
SHAPES = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (4x3 and 2x2)\n"
NUMPY = "UserWarning: Failed to initialize NumPy: _ARRAY_API not found\n"
OLD_DRIVER = (
    "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11040).\n"
)
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
INSUFFICIENT = "CUDA driver version is insufficient for CUDA runtime version\n"
PLAIN = "x = torch.randn(70000, 8).cuda()\nF.pdist(x)\n"
NO_CUDA_HALF = "ImportError: libtorch_cuda.so: cannot open shared object file\n"


def read(text):
    return diagnose(read_report(text))


@pytest.mark.parametrize("folder", PUBLIC, ids=lambda folder: folder.name)
def test_public_reports(folder):
    expected = yaml.safe_load((folder / "expected.yaml").read_text("utf-8"))
    found = read((folder / "report.txt").read_text("utf-8"))
    assert found.cause == (expected["cause"] if expected["decidable"] else "undetermined")
    assert expected["cause"] in ("undetermined", *found.candidates)
    assert bool(found.fix) == expected["decidable"] != bool(found.settle)
    for name, value in expected["facts"].items():
        assert found.facts[name] in (value, f"NVIDIA {value}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FAILED + "torch 1.6.0 on an A100", "arch_unsupported"),
        ("RuntimeError: cutlassF: no kernel found to launch!\nOn a T4", "arch_unsupported"),
        ("RuntimeError: cutlassF: no kernel found to launch!\nOn an A100", "undetermined"),
        (HOPPER_KERNEL + "On an RTX 5090", "arch_unsupported"),
        (HOPPER_KERNEL + "On an H100", "undetermined"),
        ("RuntimeError: HIP error: invalid device function", "arch_unsupported"),
        ("RuntimeError: indice_cuda.cu 124\ncuda execution failed with error 2", "out_of_memory"),
        ("RuntimeError: indice_cuda.cu 124\ncuda execution failed with error 209", "arch_unsupported"),
        ("OutOfResources: out of resource: shared memory, Required: 98304", "undetermined"),
        ("a.cu:12:10: fatal error: ATen/OpMathType.h: No such file or directory", "extension_mismatch"),
        ("CUDA error: an illegal memory access was encountered\nWith batch 64 I get OOM", "undetermined"),
        (FAILED + "torch 1.7.1 on an A100", "undetermined"),  # one of its builds covers the card
        (FAILED + "torch 2.1.0+cu121 on an A100, nvcc 10.1", "undetermined"),
        ("is_available() returns False\ntorch 2.1.0+cu121, driver 470.57.02", "driver_too_old"),
        ("is_available() returns False\ntorch 2.1.0+cu118, driver 470.57.02", "undetermined"),
        ("is_available() is False\npytorch   1.12.1   py3.9_cpu_0", "cpu_only_build"),
        ("KeyError: 'lr'\ntorch 2.1.0+cpu\nIs CUDA available: False\nGPU 0: Tesla T4", "undetermined"),
        ("KeyError: 'lr'\ntorch 1.6.0 on an A100", "undetermined"),
        ("TypeError: ndarray expected\ntorch 2.1.0, numpy 2.0.1", "numpy_abi"),
        (f"{SHAPES} Plan failed with a cudnnException".replace("\n", ""), "user_code"),
        ("NCCL INFO NET/Plugin: none h NCCL WARN Call to shm_open failed", "multi_gpu_transport"),
        (PLAIN + ILLEGAL, "library_bug"),
        (PLAIN + ILLEGAL + "torch 1.6.0 on an A100", "arch_unsupported"),
        ('  File "a.py", line 3\n    x = torch.randn(8).cuda()\n' + ILLEGAL, "undetermined"),
        (ILLEGAL + "It starts once the tensor has 2**31 elements.", "library_bug"),
        ("With num_workers=4: RuntimeError: CUDA error: initialization error", "user_code"),
        ("RuntimeError: CUDA error: initialization error", "undetermined"),
        ("My PC reboots a minute into training.", "hardware"),
        ("After the server reboots, training is slow.", "undetermined"),
        ("A simple all_reduce hangs on 2 GPUs.", "multi_gpu_transport"),
        ("DDP hangs after 3 epochs, with the GPUs at 100% as at the start.", "undetermined"),
        ("torch.compile gives NaN, and eager mode is fine.", "library_bug"),
        ("RuntimeError: Expected is_sm80 to be true, but got false.", "undetermined"),
        ("nvidia-smi prints: No devices were found", "undetermined"),
        (f"'no kernel image is available' is solved. Now:\n{SHAPES}", "user_code"),
        ("no kernel image is available: this is solved by a newer torch.", "arch_unsupported"),
        (INSUFFICIENT + "torch 1.4.0, cudatoolkit 10.2, driver 418.87.01", "driver_too_old"),
        (INSUFFICIENT + "torch 1.4.0, driver 535.104.05", "driver_broken"),
        ("WARNING torch: ImportError('_C.so: undefined symbol: cuTensorMapEncodeTiled')", "driver_too_old"),
        ("pynvml.NVMLError_Unknown: Unknown Error", "undetermined"),
        ("RuntimeError: PyTorch was compiled without NumPy support", "library_bug"),
        (OLD_DRIVER + "RuntimeError: Error running command.", "driver_too_old"),
        ("Error occurred when executing VAEDecode:\nAllocation on device\n", "out_of_memory"),
        ("Apex is not available: No module named 'amp_C', using torch\nKeyError: 'lr'", "undetermined"),
        ('File "a.py", line 7, in f\n  first = gpus[0]\nIndexError: list index out of range', "undetermined"),
        ("The model doesn't fit in my GPU.", "out_of_memory"),
        ("The launcher says my NVIDIA driver is too old.", "driver_too_old"),
        (FAILED + "A friend says my NVIDIA driver is too old.", "undetermined"),
        ("CUDA fails to start with error 802.", "driver_broken"),
        (NUMPY + SHAPES, "user_code"),
        (NUMPY + FAILED, "undetermined"),
        (NUMPY + "DDP hangs on two GPUs", "undetermined"),
        (OLD_DRIVER + SHAPES, "user_code"),
        (OLD_DRIVER + "ValueError: ProcessGroupNCCL is only supported with GPUs", "driver_too_old"),
        ("AssertionError: \nThe NVIDIA driver on your system is too old", "driver_too_old"),
        ("W dso_loader.cc:64] libcudnn.so.8: cannot open shared object file\n" + FAILED, "undetermined"),
        (
            '210  raise AssertionError("Torch not compiled with CUDA")\nRuntimeError: Found no NVIDIA driver',
            "driver_broken",
        ),
        (FAILED + "Could this be a cuDNN version mismatch? It is not CUDA out of memory.", "undetermined"),
        (
            ILLEGAL + "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\ncross_entropy",
            "undetermined",
        ),
        ("F.cross_entropy(x, y)\nRuntimeError: CUDA error: device-side assert triggered", "user_code"),
        (ILLEGAL + "NCCL WARN Net : Call to recv failed : Connection refused", "undetermined"),
        (ILLEGAL + "NVRM: Xid (PCI:0000:3b:00): 79, pid=12", "hardware"),
        (ILLEGAL + "NVRM: Xid (PCI:0000:79:00): 31, pid=48", "undetermined"),
        ("CUBLAS_STATUS_NOT_INITIALIZED\n|  10990MiB / 11019MiB |", "out_of_memory"),
        ("CUBLAS_STATUS_NOT_INITIALIZED\n|    990MiB / 11019MiB |", "undetermined"),
        (
            "from torch._C import *\nImportError: libcudart.so.11.0: cannot open shared object file",
            "cuda_library_mismatch",
        ),
        (
            "from mmcv import ops\nImportError: libcudart.so.11.0: cannot open shared object file",
            "extension_mismatch",
        ),
        ("CUFFT_INTERNAL_ERROR on an RTX 4090, torch 2.0.1", "library_bug"),
        ("CUFFT_INTERNAL_ERROR on an RTX 4090, torch 2.0.1+cu118", "undetermined"),
        ("No execution plans support the graph. torch 2.6.0 works, but torch 2.7.0 does not.", "library_bug"),
        ("Triton Error [CUDA]: device kernel image is invalid\nDriver Version: 470.82.01", "driver_too_old"),
        ("Training hangs on 4 GPUs. With NCCL_P2P_DISABLE=1 it works.", "multi_gpu_transport"),
        ("Training hangs on 4 GPUs. NCCL_P2P_DISABLE=1 does not work.", "undetermined"),
        ("RuntimeError: the widths of both inputs should match in size, but got 3 and 4", "user_code"),
        (ILLEGAL + "ValueError: expected a shape of 3", "undetermined"),
        ("RuntimeError: this layer requires cuDNN 7.2", "cudnn_mismatch"),
        ("RuntimeError: something odd. torch 2.1.0 cuDNN version: Could not collect", "undetermined"),
        ("ImportError: GPU with CUDA capability 7 0 is not supported", "arch_unsupported"),
        ("ValueError: Model architecture Foo is not supported", "undetermined"),
        ("File \"/w/train.py\", line 3, in main\n    rate = cfg['lr']\nKeyError: 'lr'", "user_code"),
        (
            "File \"/e/site-packages/a.py\", line 3, in f\n    rate = cfg['lr']\nKeyError: 'lr'",
            "undetermined",
        ),
        (NO_CUDA_HALF, "cpu_only_build"),
        (NO_CUDA_HALF + "torch 2.1.0+cu121", "extension_mismatch"),
        ("pip picked the CPU wheel of torch, so my GPU is idle", "cpu_only_build"),
        ("The loss is NaN on the GPU. The CPU version of the op is correct in torch.", "undetermined"),
        ("I couldn't train because it runs out of memory", "out_of_memory"),
        (FAILED + "Others say this is an OOM error, but 20 GB are free.", "undetermined"),
        ("Killed\nRAM usage keeps growing", "out_of_memory"),
        ("CUFFT_INTERNAL_ERROR on an L4, nvcc 11.7", "library_bug"),
        ("CUFFT_INTERNAL_ERROR on an L4, nvcc 11.7, torch 2.4.0a0+f70bd71", "undetermined"),
        ("all_reduce hangs. It succeeds when P2P is disabled.", "multi_gpu_transport"),
        ("DLL load failed. torch 2.8.0, kern-0.3+torch2.7-cp311-win_amd64.whl", "extension_mismatch"),
        ("DLL load failed. torch 2.8.0, kern-0.3+torch2.8-cp311-win_amd64.whl", "undetermined"),
        ("Could not run 'torchaudio::ctc' with arguments from the 'CUDA' backend", "extension_mismatch"),
        ("Could not run 'quantized::add' with arguments from the 'CUDA' backend", "undetermined"),
        ("a.h:7:10: fatal error: cusparse.h: No such file or directory", "cuda_library_mismatch"),
        ("Unsupported conversion from f16 to f16", "library_bug"),
        ("mma-> mma layout conversion is only supported on Ampere", "undetermined"),
        ("torch.randperm(n, device=d)\ndevice-side assert triggered, torch 1.8.1", "library_bug"),
        ("torch.randperm(n, device=d)\ndevice-side assert triggered, torch 1.9.0", "undetermined"),
        ("PyTorch has CUDA version 11.0 and torch_sparse has CUDA version 11.2", "extension_mismatch"),
        ("Docker 说没有 GPU\ncould not select device driver", "driver_broken"),
        ("RuntimeError: Cuda error: 2[cudaMalloc(&p, bytes);]", "out_of_memory"),
        ("Killed\nRAM is not full", "undetermined"),
        ("Training is stuck, and nvidia-smi shows no errors.", "undetermined"),
        ("Could this be the cause: the driver is too old?", "undetermined"),
        ("CUBLAS_STATUS_INVALID_VALUE\nUnsetting LD_LIBRARY_PATH fixes it.", "cuda_library_mismatch"),
    ],
)
def test_errors_are_weighed_with_the_versions(text, cause):
    assert read(text).cause == cause


@pytest.mark.parametrize(
    "logged",
    [
        "Failed to import Flash Attention, using the default: libcudart.so.11.0: cannot open shared object",
        "[E:onnxruntime:Default, provider_bridge_ort.cc:1480] libcublasLt.so.11: cannot open shared object",
        "E tensorflow/cuda_diagnostics.cc:313] kernel version 470.57.2 does not match DSO version 460.32.3",
        "Installed CUDA version 11.8 does not match the version torch was compiled with 11.7 but since "
        "the APIs are compatible, accepting this combination",
        "Cannot use FA version 2 due to FA2 is only supported on devices with compute capability >= 8",
        "[[Forward compatibility was attempted on non supported HW cuInit()=804]]",
    ],
)
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("RuntimeError: CUDA out of memory.", "out_of_memory"),
        ("RuntimeError: expected a shape of 3 on the device", "user_code"),
    ],
)
def test_a_mismatch_that_the_program_survived_is_not_the_cause(logged, error, cause):
    assert read(f"{logged}\n{error}").cause == cause


def test_a_logged_mismatch_still_explains_a_symptom_but_no_error_of_another_kind():
    logged = "Could not load library libcudnn_cnn_infer.so.8\n"
    assert read(logged + FAILED).cause == "cudnn_mismatch"
    assert read(logged + "RuntimeError: mat1 and mat2 shapes cannot be multiplied").cause == "user_code"


@pytest.mark.parametrize(
    "error",
    [
        "AssertionError: Torch not compiled with CUDA enabled",
        "RuntimeError: Found no NVIDIA driver on your system.",
        "RuntimeError: CUDA driver version is insufficient for CUDA runtime version",
    ],
)
@pytest.mark.parametrize(
    ("machine", "is_mismatch"),
    [
        ("This is an M1 MacBook.", False),
        ("I don't have a GPU.", False),
        ("Mine is a Radeon RX 6800.", False),
        ("It is fine on my Mac, but not on the RTX 3090.", True),
        ("It works on my MacBook, and fails on the server.", True),
        ("NOTE: Redirects are currently not supported in Windows or MacOs.", True),
        ("If you are running on a CPU-only machine, please use map_location", True),
    ],
)
def test_no_version_mends_a_machine_without_an_nvidia_gpu(error, machine, is_mismatch):
    found = read(f"{error}\n{machine}")
    assert found.mismatch is is_mismatch
    assert [one.quote.text for one in found.evidence if one.quote].count(error) == 1
    assert (machine in [one.quote.text for one in found.evidence if one.role == "supports"]) != is_mismatch


def test_one_remark_does_not_exclude_the_other_causes():
    candidates = read("It fails until I reboot.").candidates
    assert candidates[0] == "hardware"
    assert "driver_broken" in candidates


def test_a_version_that_cannot_have_loaded_is_pointed_out():
    found = read(FAILED + "torch 1.0.0, cuda 9.0.176, cudnn 7.0.5, GTX 1080 Ti")
    assert found.inferred == {"cudnn": "7.4.1", "capability": "6.1"}
    assert "7.0.5 is probably a system copy" in found.notes[0]
    assert set(found.ruled_out) == {"arch_unsupported", "cudnn_mismatch"}
    assert not set(found.ruled_out) & set(found.candidates)
    assert "CUDA 11.7 is the system's" in read("pytorch 1.4.0, cuda 11.7").notes[0]


@pytest.mark.parametrize(("torch", "is_suspect"), [("1.11.0", True), ("1.10.2", False)])
def test_torchaudio_goes_with_one_release_of_torch(torch, is_suspect):
    evidence = read(f"Segmentation fault with torchaudio 0.10.2, torch {torch}").evidence
    assert any("goes with torchaudio 0.11" in one.text for one in evidence) == is_suspect


def test_the_fix_names_a_build_that_fits_the_gpu_and_the_driver():
    assert "torch==2.1.0+cu118" in read(OLD_DRIVER + "torch 2.1.0, Tesla V100").fix


def test_the_circumstance_that_settles_a_symptom_is_quoted():
    evidence = read(PLAIN + ILLEGAL).evidence
    assert [(one.role, one.quote.line) for one in evidence] == [
        ("decides", 3),
        ("symptom", 3),
        ("supports", 1),
    ]


def test_the_fields_of_collect_env_are_no_complaint():
    assert not read("CUDA runtime version: Could not collect\nGPU models and configuration: A100").evidence

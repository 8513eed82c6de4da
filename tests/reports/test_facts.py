import pytest

from gpumatrix.reports.diagnosis import diagnose, read_report

SMI = """\
| NVIDIA-SMI 535.104.05             Driver Version: 535.104.05   CUDA Version: 12.2     |
|   0  NVIDIA A100-SXM4-80GB          On  | 00000000:07:00.0 Off |                    0 |
| N/A   31C    P0              62W / 400W |      4MiB / 81920MiB |      0%      Default |
|   1  NVIDIA A100-SXM4-80GB          On  | 00000000:0A:00.0 Off |                    0 |
|    0   N/A  N/A      4242      C   python                                     1200MiB |
"""
PIP_LIST = """\
Package                   Version
nvidia-cuda-runtime-cu12  12.1.105
nvidia-cudnn-cu12         8.9.2.26
open-clip-torch           2.20.0
pytorch-lightning         1.9.5
torch                     2.1.2
torchvision               0.16.2
"""
CONDA_LIST = """\
cudatoolkit               11.3.1               h2bc3f7f_2
python                    3.9.12               h12debd9_0
python-dateutil           2.8.2              pyhd3eb1b0_0
pytorch                   1.11.0          py3.9_cuda11.3_cudnn8.2.0_0    pytorch
"""


def facts(text):
    return diagnose(read_report(text)).facts


def test_the_three_cudas_are_kept_apart():
    text = SMI + "Cuda compilation tools, release 11.5, V11.5.119\n>>> torch.version.cuda\n'11.8'\n"
    assert facts(text) == {
        "cuda": "11.8",
        "toolkit": "11.5",
        "driver_cuda": "12.2",
        "driver": "535.104.05",
        "gpu": "NVIDIA A100-SXM4-80GB",
        "gpu_count": "2",
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PIP_LIST, {"torch": "2.1.2", "cuda": "12.1.105", "cudnn": "8.9.2.26", "torchvision": "0.16.2"}),
        (
            "I installed ./torch-1.7.1%2Bcpu-cp38-cp38-linux_x86_64.whl; only 1 GPU",
            {"torch": "1.7.1", "gpu_count": "1", "python": "3.8"},
        ),
        (
            "GPU 0: GeForce RTX 2070 with Max-Q Design",
            {"gpu": "GeForce RTX 2070 with Max-Q Design", "gpu_count": "1"},
        ),
        (CONDA_LIST, {"torch": "1.11.0", "cuda": "11.3", "cudnn": "8.2.0", "python": "3.9.12"}),
        (
            " - PyTorch Version (e.g., 1.0): 1.4\n - CUDA/cuDNN version: 10.1/7.6",
            {"torch": "1.4", "cuda": "10.1", "cudnn": "7.6"},
        ),
        (
            "### Python version\n\n3.12\n\n### PyTorch version\n\n2.7.0+cu128",
            {"python": "3.12", "torch": "2.7.0+cu128", "cuda": "12.8"},
        ),
        (
            "PyTorch version      : 2.8.0\nCUDA used to build PyTorch   : 12.8",
            {"torch": "2.8.0", "cuda": "12.8"},
        ),
        ("torch version .......... 2.0.1\ntorch cuda version ..... 11.7", {"torch": "2.0.1", "cuda": "11.7"}),
        ("| **torch** | 2.3.1 |\n| **driver** | 550.54 |", {"torch": "2.3.1", "driver": "550.54"}),
        ('{"torch": "2.2.0", "python": "3.10.4"}', {"torch": "2.2.0", "python": "3.10.4"}),
        (">>> torch.backends.cudnn.version()\n90100", {"cudnn": "9.1.0"}),
        ("ubuntu16.04+python3.5+pytorch1.5.0+cuda10.1", {"python": "3.5", "torch": "1.5.0", "cuda": "10.1"}),
        ("显卡3090\uff0ccuda\uff1a11.1", {"gpu": "3090", "cuda": "11.1"}),
        ("torch 1.0.0, python 3.6\nAfter updating:\ntorch 1.2.0", {"torch": "1.2.0", "python": "3.6"}),
        ("module load PyTorch/1.12.1-foss-2022a-CUDA-11.7.0", {"torch": "1.12.1", "cuda": "11.7.0"}),
        ("sbatch --gres=gpu:a100:4", {"gpu": "a100", "gpu_count": "4"}),
        ("four V100s on driver 470", {"gpu": "V100", "gpu_count": "4", "driver": "470"}),
        ("It works on a T4, but not on my RTX 4090.", {"gpu": "RTX 4090"}),
        ("I upgraded from torch 2.4.1 to 2.5.0", {"torch": "2.5.0"}),
        ("torch 1.8, to be exact torch==1.8.1+cu111", {"torch": "1.8.1+cu111", "cuda": "11.1"}),
        ("Torch is at 2.0.1, built against CUDA 11.8.", {"torch": "2.0.1", "cuda": "11.8"}),
        ("trained with torch 1.10.0+cu102, yours is 2.7.0+cu126", {"torch": "2.7.0+cu126", "cuda": "12.6"}),
        ("nvidia-cudnn-cu11 8.5.0.96\nnvidia-cudnn-cu12 8.9.2.26", {"cudnn": "8.9.2.26"}),
        ("a pair of A6000s, driver's version 515.65", {"gpu": "A6000", "gpu_count": "2", "driver": "515.65"}),
        ("GPU type: NVIDIA T1200", {"gpu": "NVIDIA T1200"}),
        ("Name: torch\nVersion: 2.0.1\nSummary: Tensors", {"torch": "2.0.1"}),
        ("| PyTorch | CUDA |\n|---|---|\n| 2.1.0 | 12.1 |\n", {"torch": "2.1.0", "cuda": "12.1"}),
        ("| PyTorch | CUDA |\n|---|---|\n| 2.1.0 | 12.1 |\n| 2.0.1 | 11.8 |", {}),
        ("version 1.9.0 of PyTorch, with 10.2 cuda", {"torch": "1.9.0", "cuda": "10.2"}),
        ("PyTorch LTS -> 1.8.2 on a t4", {"torch": "1.8.2", "gpu": "t4"}),
        ("Python Version (if applicable): 3.8", {"python": "3.8"}),
        ("两张4090显卡", {"gpu": "4090", "gpu_count": "2"}),
        ("cudnn-10.0-linux-x64-v7.6.5.32.tgz", {"cudnn": "7.6.5.32"}),
        (">>> torch.__version__, torch.version.cuda\n('1.4.0', '10.1')", {"torch": "1.4.0", "cuda": "10.1"}),
        ("Nvidia driver 32.0.15.6094", {"driver": "560.94"}),
        ("py3.7/pt1.10.2/cu113/3090", {"python": "3.7", "torch": "1.10.2", "cuda": "11.3", "gpu": "3090"}),
        ("Went from torch 2.6.0+cpu to 2.9.0+cu130", {"torch": "2.9.0+cu130", "cuda": "13.0"}),
        (
            "Python 3.10.12. I upgraded to torch 2.1:\n/lib/python3.10/a.py",
            {"python": "3.10.12", "torch": "2.1"},
        ),
        ("It works with torch 1.4.0+cu100. Mine is torch 2.1.0.", {"torch": "2.1.0"}),
        ("We run PyTorch 2.9+ on a 2070s", {"torch": "2.9", "gpu": "2070s"}),
        ("This needs PyTorch 2.9+ or an RTX 4000 series card", {}),
        ("4 RTX 24G GPUs, nvidia530.30", {"gpu_count": "4", "driver": "530.30"}),
        ("a 6000 rtx pro, --gres=gpu:2", {"gpu": "6000 rtx pro", "gpu_count": "2"}),
        ("\tGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\nGPU0\t X \tNV4", {"gpu_count": "3"}),
        ("torch_scatter-2.1.2+pt113cu117, torch 2.1", {"extension_torch": "1.13", "torch": "2.1"}),
        ("cuda11.1+torch1.8.1", {"cuda": "11.1", "torch": "1.8.1"}),
        ("pyttorch vesion 1.10, cudn9.0, python36", {"torch": "1.10", "cuda": "9.0", "python": "3.6"}),
        ("pytorch 2.4.0+cu12.1", {"torch": "2.4.0+cu12.1", "cuda": "12.1"}),
        ("#define CUDNN_MAJOR 7\n#define CUDNN_MINOR 6\n#define CUDNN_PATCHLEVEL 5", {"cudnn": "7.6.5"}),
        ("|   0  GeForce RTX 208...  Off  |\nIt is an RTX 2080Ti", {"gpu": "RTX 2080Ti", "gpu_count": "1"}),
        ("My RTX 3060 (GeForce RTX 3060 Laptop GPU)", {"gpu": "GeForce RTX 3060 Laptop GPU"}),
        ("- GPU type: GRID V100DX-32Q\n- GPU number: 8", {"gpu": "GRID V100DX-32Q", "gpu_count": "8"}),
        ("8 A100 GPUs: two servers, each with 4 GPUs", {"gpu": "A100", "gpu_count": "8"}),
        ("NVIDIA-SMI 610.57.01, KMD 610.88, CUDA UMD 13.3", {"driver": "610.88", "driver_cuda": "13.3"}),
        ("CUDA 100% busy after epoch 2 1080 samples", {}),
        ("Display 1920x1080; startup: torch=2.3s; /a/torchvision-0.4.2-x/b", {}),
        ("_Torch version_: 1.8.1, ~~Python 3.12~~", {"torch": "1.8.1"}),
        ("TORCH_VERSION left at its default of 2.9.0", {"torch": "2.9.0"}),
        ("Check CUDA version used by PyTorch.......[OK] (12.1)", {"cuda": "12.1"}),
        ("### What Python version are you running on?\n\n3.10.6", {"python": "3.10.6"}),
        ("PyTorch Lightning version is 1.9.5, and the loss in torch is at 1.5%", {}),
        ("built without libuv support\npytorch is at 2.4.1.", {"torch": "2.4.1"}),
        ("The versions of Python and CUDA are 3.6.10 and 10.0", {"python": "3.6.10", "cuda": "10.0"}),
        ("cuDNN 8.9.1 for CUDA 12", {"cudnn": "8.9.1", "cuda": "12"}),
        (
            "0, NVIDIA L4, 535.183.01\n1, NVIDIA L4",
            {"gpu": "NVIDIA L4", "gpu_count": "2", "driver": "535.183.01"},
        ),
        ("My CUDA version is 12, on device cuda:11", {"cuda": "12"}),
        ("drivers for my gtx 960m which are 460", {"gpu": "gtx 960m", "driver": "460"}),
        ("pytorch 1.6.0-CUDA 10.1", {"torch": "1.6.0", "cuda": "10.1"}),
        ("On H800,it is OK. On A6000 it stops.", {"gpu": "A6000"}),
        ("第3090步报错,原来用4070没问题,换成5090就报错", {"gpu": "5090"}),
        ("step 3090 loss 1.5 on cuda:7, needs torch 2.0 or later, torch>=1.7, 1080p, 10.12.30.44", {}),
    ],
)
def test_facts_are_read_as_stated(text, expected):
    assert facts(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "It runs under torch 1.4.0+cu100, but under 2.1.2+cu121 it stops",
        "It was OK in PyTorch 1.4.0, broken in 2.1.2+cu121",
        "Good node: torch 1.4.0+cu100\nBad node: torch 2.1.2+cu121",
        "env1, working:\ntorch 1.4.0+cu100\n\nenv2, not working:\ntorch 2.1.2+cu121",
        "### With torch==1.4.0+cu100\n\nall is green\n\n### With torch==2.1.2+cu121\n\nFAILED",
        "This repo targets PyTorch 1.4.0, and I am using PyTorch 2.1.2+cu121",
        "Required by the repo: torch 1.4.0\nInstalled here: torch 2.1.2+cu121",
        "Successfully uninstalled torch-1.4.0+cu100\nSuccessfully installed torch-2.1.2+cu121",
        "FROM pytorch/pytorch:1.4.0-cuda10.1-cudnn7-runtime\nwas too old, so I now use torch 2.1.2+cu121",
        "> xFormers was built for:\n>   PyTorch 1.4.0+cu100 with CUDA 1000 (you have 2.1.2+cu121)",
    ],
)
def test_the_failing_set_up_outranks_the_others(text):
    found = facts(text)
    assert (found["torch"], found["cuda"]) == ("2.1.2+cu121", "12.1")


@pytest.mark.parametrize(
    "text",
    [
        "| | works | fails |\n|--|--|--|\n| GPU | V100 | A100 |\n| torch | 1.5.0 | 1.7.1 |",
        "| | new (crashes) | old (no errors) |\n|--|--|--|\n| GPU | A100 | V100 |\n| torch | 1.7.1 | 1.5.0 |",
        "| torch | GPU | result |\n|--|--|--|\n| 1.5.0 | V100 | ✅ |\n| 1.7.1 | A100 | ❌ |",
        "- V100, torch 1.5.0: pass\n- A100, torch 1.7.1: fail",
        "It trains on a V100 with torch 1.5.0. On an A100 with 1.7.1, it does not.",
        "The tutorial has a V100 and torch 1.5.0. I train with an A100 and torch 1.7.1.",
        "Machine A has a V100 and torch 1.5.0; it works.\nMachine B has an A100 and torch 1.7.1.",
        "在V100上用torch 1.5.0能正常跑。换到A100和torch 1.7.1就报错",
    ],
)
def test_of_two_machines_the_one_that_fails_is_read(text):
    assert facts(text) == {"gpu": "A100", "torch": "1.7.1"}


def test_a_table_of_what_is_supported_is_no_set_up():
    assert facts("| torch | CUDA |\n|--|--|\n| 1.5.0 | 10.2 |\n| 1.7.1 | 11.0 |") == {}


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("two RTX 3090 nodes, each with 8 GPUs", 16),
        ("3 machines with 8 A100s (40G) apiece", 24),
        ("2 * 8 H100", 16),
        ("16 A100 GPUs (4 GPUs in a node)", 16),
        ("The machine has 4 GPUs. I set n_gpus=1.", 4),
        ("I have two A40s and ran torchrun --nproc_per_node=8", 2),
        ("CUDA_VISIBLE_DEVICES=0,2,3 python train.py", 3),
        ("* CUDA:\n\t- GPU:\n\t\t- Quadro RTX 5000\n\t\t- Quadro RTX 5000\n\t- available: True", 2),
        ('"GPU": [\n  "Quadro T1000"\n],', 1),
        ("- accelerator(s): NVIDIA A40, NVIDIA A40", 2),
        ("[0] GeForce RTX 3090 | 71'C\n[1] GeForce RTX 3090 | 34'C", 2),
        ("GPU models and configuration:\nGPU 0: HGX GB200\nGPU 1: HGX GB200", 2),
        ("on 2  GeForce RTX 2080 Ti", 2),
        ("a pair\nof A6000s", 2),
        ("half a dozen A40s", 6),
        ("RTX 3090 (2units)", 2),
        ("RTX 3090 (dual)", 2),
        ("2x RTX PRO 6000 GPUs", 2),
        ("two GTX 970 cards", 2),
        ("It fails on 8xH100 yet works on 4xH100.", 8),
    ],
)
def test_gpus_are_counted(text, count):
    assert facts(text)["gpu_count"] == str(count)


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("Now torch, whatever I reinstall, is still 2.6.0", "torch", "2.6.0"),
        ("可能是pytorch版本过高,我装的是2.0.1", "torch", "2.0.1"),
        ("py310-torch231-cu121", "torch", "2.3.1"),
        ("cuda & cuda-tools: 11.3.0-1", "cuda", "11.3.0"),
        ("NVIDIA Driver Version: 511.65\nCUDA Version: 11.5", "cuda", "11.5"),
        ("Driver Version    : 511.65\nCUDA Version    : 11.6", "driver_cuda", "11.6"),
        ("your PyTorch was compiled\n with CUDA_VERSION 8000.", "cuda", "8.0"),
        ("pytorch-cuda 11.7 h778_5\npytorch 1.12.1 py3.9_cuda11.3_cudnn8.3.2_0", "cuda", "11.3"),
        ("module load cudnn/9.1.0.70-12.x", "cudnn", "9.1.0.70"),
        ("Python:3。9", "python", "3.9"),
        ("rc  nvidia-driver-470  470.256.02-0\nii  nvidia-driver-535  535.183.01-0", "driver", "535.183.01"),
        ("win 11, 4090", "gpu", "4090"),
        ("GPU RTX A3000 Series", "gpu", "RTX A3000"),
        ("On a V100: your tesla v100-sxm2-32gb gpu has", "gpu", "tesla v100-sxm2-32gb"),
        ("NVIDIA Corporation GF108M [GeForce GT 540M]", "gpu", "GeForce GT 540M"),
    ],
)
def test_rarer_ways_to_state_a_fact(text, name, value):
    assert facts(text)[name] == value


@pytest.mark.parametrize(
    "text",
    [
        "Using PyTorch, the loss is 1.2 and then NaN",
        'File "x.py", line 3090, in forward',
        "ValueError: Unknown CUDA arch (9.0) or GPU not supported",
        "CUDA out of memory (11.2 GiB total)",
        "I use torch and transformers (2.1.0)",
        "GPU 0 has 4090 MiB free",
        "[3090] worker started",
        "train.py --batch 16 --gpus auto",
        "Successfully installed lion-pytorch-0.1.2",
        "torch: 12.5 ms, cuda: 0.52 ms",
    ],
)
def test_other_numbers_are_no_facts(text):
    assert facts(text) == {}


def test_a_version_that_does_not_exist_is_shown_and_not_weighed():
    found = diagnose(read_report("CUDNN_STATUS_EXECUTION_FAILED on an RTX 3090 with CUDA 1.2"))
    assert (found.facts["cuda"], found.cause) == ("1.2", "undetermined")
    assert "No cuda 1.2 is known" in found.notes[0]


def test_each_fact_has_its_line():
    source = diagnose(read_report("it fails\n\n  torch   2.1.0\n")).sources["torch"]
    assert (source.line, source.text) == (3, "torch 2.1.0")


def test_an_absurd_number_is_no_fact():
    assert facts(f"Attached GPUs : {'9' * 5000}\ntorchaudio 2.{'1' * 5000}") == {}

"""The sketches, compiled as the Arduino IDE compiles them, and the emulator that runs them."""

from pathlib import Path

from wp_mcu import sketch_files

from firmware_sim.builds import cached_build, require_tools, run_tool
from wp_hw.errors import UsageError

INSTALL = "sudo apt-get install gcc libc6-dev gcc-avr avr-libc arduino-core-avr libsimavr-dev libelf-dev"

_ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
_CORE, _SPI = _ARDUINO / "cores/arduino", _ARDUINO / "libraries/SPI/src"
_SIMAVR_HEADER = Path("/usr/include/simavr/sim_avr.h")
_AVR_LIBC_HEADER = Path("/usr/lib/avr/include/avr/io.h")
_CORE_FILES = (
    *("hooks.c", "wiring.c", "wiring_analog.c", "wiring_digital.c"),
    *("HardwareSerial.cpp", "HardwareSerial0.cpp", "Print.cpp", "abi.cpp", "main.cpp"),
)
_FLAGS = (
    *("-mmcu=atmega328p", "-Os", "-flto", "-ffunction-sections", "-fdata-sections"),
    *("-DF_CPU=16000000L", "-DARDUINO=10819", "-DARDUINO_AVR_UNO", "-DARDUINO_ARCH_AVR"),
    "-DDECIMAL_DIG=__DECIMAL_DIG__",  # Debian's core needs it, and its compiler's float.h lacks it
    *(f"-I{folder}" for folder in (_CORE, _SPI, _ARDUINO / "variants/standard")),
)
_CPP_FLAGS = ("-std=gnu++11", "-fno-exceptions", "-fno-threadsafe-statics")


def require_toolchain() -> None:
    require_tools("gcc", "avr-gcc", "avr-g++", "avr-objcopy", install=INSTALL)
    for path in (_CORE, _SIMAVR_HEADER, _AVR_LIBC_HEADER):
        if not path.exists():
            raise UsageError(f"cannot find {path}. Install it with: {INSTALL}")


def compile_sketch(sketch: str) -> bytes:
    """The flash image of the folder that `wp-hw firmware` writes."""
    require_toolchain()
    files = sketch_files(sketch, "sketch")

    def build(folder: Path) -> None:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        sources = [*folder.glob("*.c"), *(_CORE / name for name in _CORE_FILES), _SPI / "SPI.cpp"]
        in_c, in_cpp = (sorted(path for path in sources if path.suffix == suffix) for suffix in (".c", ".cpp"))
        run_tool(["avr-gcc", "-c", *_FLAGS, "-std=gnu11", *in_c], folder)
        run_tool(["avr-g++", "-c", *_FLAGS, *_CPP_FLAGS, *in_cpp, "-x", "c++", "sketch.ino"], folder)
        objects = sorted(folder.glob("*.o"))
        run_tool(["avr-gcc", *_FLAGS, "-Wl,--gc-sections", *objects, "-lm", "-o", "sketch.elf"], folder)
        run_tool(["avr-objcopy", "-O", "binary", "-R", ".eeprom", "sketch.elf", "sketch.bin"], folder)

    ingredients = [Path(__file__), *(content.decode() for content in files.values())]
    return (cached_build(f"uno-{sketch}", ingredients, build) / "sketch.bin").read_bytes()


def compile_harness() -> Path:
    require_toolchain()
    source = Path(__file__).with_name("harness.c")
    command: list[str | Path] = ["gcc", "-O2", "-shared", "-fPIC", source, "-lsimavr", "-o", "harness.so"]
    # The harness reads simavr's structures, so other headers need another build.
    return cached_build("simavr", [source, _SIMAVR_HEADER], lambda folder: run_tool(command, folder)) / "harness.so"

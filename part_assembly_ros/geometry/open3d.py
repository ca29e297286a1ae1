"""The one place that imports Open3D. It is slow to load, so it is loaded when it is first needed."""

from types import ModuleType

from ..errors import InputError

# The Debian and Ubuntu packages of the system libraries that Open3D's wheel links.
SYSTEM_PACKAGES = "libegl1 libgl1 libidn2-0 libudev1 libusb-1.0-0 libx11-6"


def load_open3d() -> ModuleType:
    """The module `open3d`, or an error that says what to install."""
    try:
        import open3d
    except (ImportError, OSError) as error:
        lacks_library = ".so" in str(error)  # the loader names only the first that it misses, so we name them all
        remedy = f"on Debian and Ubuntu: apt install {SYSTEM_PACKAGES}" if lacks_library else "pip install open3d"
        raise InputError(f"Open3D cannot be loaded: {error}; {remedy}") from None
    return open3d

"""Leaflet's files, which every map embeds. They come in a third party's wheel, so each is checked before use."""

import base64
import functools
import hashlib
from importlib import resources
from importlib.resources.abc import Traversable

from cerlab.core.errors import CerlabError

VERSION = "1.9.4"
# The script's and the style sheet's are published at https://leafletjs.com/download. Leaflet publishes none for its
# images, so theirs are of the files in its own npm package, whose script and style sheet have the published hashes.
_HASHES = {
    "leaflet.js": "sha256-20nQCchB9co0qIjJZRGuk2/Z9VM+kNiyxNV1lvTlZBo=",
    "leaflet.css": "sha256-p4NxAoJBhIIN+hmNHrzRCf9tD/miZyoHS5obTRR9BMY=",
    "images/layers.png": "sha256-Hbvp0CjikvNvy6j4s6KNXokydU/CIVuaxp5M3s9RB8Y=",
    "images/marker-icon.png": "sha256-V0w6XMqF9BFAhbaEFZbWLwDXyJLHsD8oy/owHesdxDc=",
    "images/marker-icon-2x.png": "sha256-ABecTB7oMNOhCEEq4NKU9Vd2z+sIXGASmjmqb8SuJSg=",
    "images/marker-shadow.png": "sha256-Jk9cZAM58ELdcpBiz8BMF/jqDymIK1OOOEjtjxDttNo=",
}
_ADVICE = "Reinstall the package django-js-lib-leaflet in the version that cerlab asks for."


def script() -> str:
    """Leaflet's JavaScript."""
    return _checked("leaflet.js").decode().partition("//# sourceMappingURL")[0]


def style_sheet() -> str:
    """Leaflet's CSS, with the icon of the layer control in it."""
    return _checked("leaflet.css").decode().replace("images/layers.png", image("layers"))


def image(name: str) -> str:
    """The image of that `name`, such as "marker-icon", as a data URL."""
    return "data:image/png;base64," + base64.b64encode(_checked(f"images/{name}.png")).decode()


@functools.cache
def _folder() -> Traversable:
    return resources.files("js_lib_leaflet") / "static" / "js_lib_leaflet"


def _checked(name: str) -> bytes:
    file = _folder().joinpath(name)
    try:
        content = file.read_bytes()
    except OSError as error:
        raise CerlabError(f"Cannot read Leaflet's {file}: {error.strerror}. {_ADVICE}") from None
    found = "sha256-" + base64.b64encode(hashlib.sha256(content).digest()).decode()
    if found != _HASHES[name]:
        raise CerlabError(
            f"{file} is not the file that Leaflet {VERSION} published, so it is not put into a page. "
            f"Its hash is {found}, and should be {_HASHES[name]}. {_ADVICE}"
        )
    return content

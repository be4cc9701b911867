"""Embeds images and users' text in HTML, SVG and CSV, with the text escaped."""

import base64
import io
import re

from PIL import Image

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML cannot represent these


def render_template(template: str, **values: object) -> bytes:
    """Render a Jinja template of this package to UTF-8, with its values escaped."""
    import jinja2

    templates = jinja2.Environment(loader=jinja2.PackageLoader("dipst_tf.exports", "."), autoescape=True)
    return _UNPRINTABLE.sub("?", templates.get_template(template).render(values)).encode(errors="replace")


def encode_data_url(image: Image.Image, image_format: str = "PNG") -> str:
    file = io.BytesIO()
    image.save(file, image_format, compress_level=3, quality=85)
    return f"data:image/{image_format.lower()};base64," + base64.b64encode(file.getvalue()).decode()


def escape_csv_cell(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

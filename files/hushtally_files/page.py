"""Self-contained HTML pages in one style. A template extends `page.html` and calls `chart`."""

from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from hushtally.errors import InputError


def write_page(path: Path, package: str, template: str, **values: object) -> None:
    """Render `template` from the `templates` folder of `package`. All values are escaped."""
    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader("hushtally_files")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    html = environment.get_template(template).render(plotly=get_plotlyjs(), **values)
    try:
        path.write_text(html, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Check the folder.") from None

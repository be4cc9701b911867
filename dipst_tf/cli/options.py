"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated.")
]
Holes = Annotated[
    str | None,
    typer.Option(metavar="white|black", help="The tone that marks the loss, if the mask is unclear."),
]
Size = Annotated[
    int | None,
    typer.Option(min=16, max=4096, metavar="PX", help="First crop and resize the paintings to this square."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output. Inputs are never replaced.")]
Exclude = Annotated[Path | None, typer.Option(metavar="MASK", help="What is neither marked, filled nor drawn on.")]
Kind = Annotated[str | None, typer.Option(metavar="cracks|losses", help="Find only this kind of damage.")]
Examples = Annotated[
    Path | None,
    typer.Option(metavar="LAYER", help="A clear layer: white dabs on damage, black dabs on sound paint."),
]
Extend = Annotated[
    Path | None, typer.Option(metavar="MASK", help="Carry these rough marks out to the damage's edge.")
]
Sensitivity = Annotated[
    float, typer.Option(metavar="0..1", help="More finds fainter damage, and mistakes more paint.")
]
Classes = Annotated[
    str | None, typer.Option(metavar="A,B", help="Take only these ids, colours or kinds of the mask.")
]
Dpi = Annotated[float | None, typer.Option(metavar="N", help="The scan's pixels to an inch of the painting.")]
MinArea = Annotated[
    str | None,
    typer.Option(
        metavar="N[mm2]", help="The map totals smaller specks without numbering them. Default: 16 pixels."
    ),
]
Within = Annotated[Path | None, typer.Option(metavar="MASK", help="Search or treat only this area.")]
GuidePoints = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Matching points, a pair on each line: x, y, the guide's x, y.")
]

"""The colours of every picture. They stay distinct to colour-blind eyes (after Okabe and Ito)."""

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#6b6b6b", "#7a4fa3"]

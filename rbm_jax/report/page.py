"""The report: one HTML page that needs no other file."""

import base64
from collections.abc import Iterable
from html import escape

from rbm_jax.report import likelihood_text, text

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2128; background: white; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; } h2 { margin-top: 2rem; font-size: 1.2rem; }
.about, figcaption { color: #57606a; } figcaption { font-size: .9rem; }
.answer, .warning { padding: .3rem 1rem; margin: 1rem 0; border-left: 4px solid; }
.answer { background: #eef6fc; border-color: #0072b2; } .warning { background: #fff4e5; border-color: #d55e00; }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 1rem; }
figure { margin: 1rem 0; } img { max-width: 100%; } .scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .9rem; }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #d8dee4; }
th { vertical-align: bottom; } td { white-space: nowrap; }
.selected { background: #eef6fc; }
pre { background: #f6f8fa; padding: 1rem; white-space: pre-wrap; overflow-wrap: anywhere; }
"""
_CAPTIONS = {
    "score": "Score against width. The band covers the draw of held-out rows and the spread over seeds.",
    "measure": "Romero and Gatta's M: the change in score over the change in the number of parameters.",
    "learning": "Loss during training. A validation loss that turns upwards shows over-fitting.",
    "examples": "Training rows, scaled as the model saw them.",
    "filters": "Each hidden unit's weights, scaled to its own largest: red is positive and blue negative.",
    "samples": "Gibbs samples. Only --score=likelihood trains a model to make them lifelike.",
} | likelihood_text.CAPTIONS
_WIDE = ("units", "fidelity")


def _each(tag: str, items: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(item)}</{tag}>" for item in items)


def _answer(record: text.Record) -> str:
    warnings = f'<div class="warning">{_each("p", record["warnings"])}</div>' if record["warnings"] else ""
    return f'<div class="answer">{_each("p", text.summary(record))}</div>{warnings}'


def _table(record: text.Record) -> str:
    (header, *rows), selected = text.table(record), text.selected_row(record)
    marks = [' class="selected" style="font-weight: 600"' * (number == selected) for number in range(len(rows))]
    body = "".join(f"<tr{mark}>{_each('td', row)}</tr>" for mark, row in zip(marks, rows, strict=True))
    return f'<div class="scroll"><table><tr>{_each("th", header)}</tr>{body}</table></div>'


def fragment(record: text.Record) -> str:
    """Returns the answer and the table, for a notebook, where a dollar sign would start a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{_answer(record)}{_table(record)}</div>'


def render(record: text.Record, figures: dict[str, bytes], command: str) -> str:
    def figure(name: str) -> str:
        source, caption = base64.b64encode(figures[name]).decode(), escape(_CAPTIONS[name])
        image = f'<img alt="{caption}" src="data:image/png;base64,{source}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"

    data = record["data"]
    title = escape(f"{data['name']}: rbm-jax {record['command']}")
    about = (
        f"{record['model'].upper()}, {record['recipe']} recipe. {data['num_train']:,} training rows, "
        f"{data['num_test']:,} test rows, {data['num_features']:,} features."
    )
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    made = f"{versions}. {record['devices_used']} × {record['device_kind']}. Data fingerprint {data['fingerprint']}."
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{_STYLE}</style></head><body>
<h1>{title}</h1><p class="about">{escape(about)} {escape(data.get("summary", ""))}</p>
{_answer(record)}
{figure("score") if "score" in figures else ""}
{_table(record)}
{"".join(figure(name) for name in _WIDE if name in figures)}
<div class="pair">{"".join(figure(name) for name in figures if name not in ("score", *_WIDE))}</div>
<h2>How the data was read</h2><ul>{_each("li", data["notes"])}</ul>
<h2>Repeat this run</h2><pre>{escape(command)}</pre><p class="about">{escape(made)}</p>
</body></html>
"""

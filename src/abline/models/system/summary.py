"""How a system describes itself: its summary and sentences."""

from abline.models.iv.fit import IvFit
from abline.models.iv.stages import INSTRUMENTS, endogenous_names
from abline.models.summary import residual_error
from abline.models.system.fit import SystemFit
from abline.models.system.joint import correlations
from abline.models.system.member import EquationFit
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import listing, number


def _equation_blocks(fit: SystemFit) -> list[Block]:
    blocks: list[Block] = []
    for name, equation in fit.equations.items():
        title, single = f"{name}: {equation.formula}", equation.single
        if isinstance(single, IvFit) and (names := endogenous_names(single.sample, single.first)):
            title += f", with {listing(names)} endogenous"
        blocks += [equation.estimates.summary_table(title), _error_line(equation)]
    return blocks


def _system_blocks(fit: SystemFit) -> list[Block]:
    names = list(fit.equations)
    columns = {" ": names} | dict(zip(names, correlations(fit.joint.products), strict=True))
    blocks: list[Block] = [Table(columns, title="Correlations of the residuals")]
    if any(isinstance(single, IvFit) and single.first.roles.endogenous for single in fit.parts.singles):
        blocks.append(fit.diagnostics())
    if fit.parts.instrumented:
        return [*blocks, Text(f"Instruments: ~ {fit.sample.specification.parts[INSTRUMENTS].text}")]
    test = fit.independence()
    return [*blocks, Text(f"{test.method}: {test.describe()}")]


def blocks(fit: SystemFit | EquationFit) -> list[Block]:
    if isinstance(fit, EquationFit):
        return [fit.estimates.summary_table(), _error_line(fit)]
    return [*_equation_blocks(fit), *_system_blocks(fit)]


def _error_line(fit: EquationFit) -> Text:
    found = fit.statistics()
    return Text(f"{residual_error(found['sigma'], found['df_residual'])},  R-squared: {number(found['r2'])}")

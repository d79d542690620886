source("tests/reference/common.R")
library(nlme)
d <- na.omit(dataset("grouped"))
tight <- glsControl(maxIter = 500, msMaxIter = 500, tolerance = 1e-10, msTol = 1e-14)
fit <- function(formula, ...) do.call(gls, list(as.formula(formula), d, control = tight, ...))
some <- 1:8

case <- function(formula, options, ...) {
  m <- fit(formula, method = if (isFALSE(options$reml)) "ML" else "REML", ...)
  natural <- function(part) I(as.numeric(if (!is.null(part)) coef(part, unconstrained = FALSE)))
  list(
    formula = formula, options = options, coefficients = c(summary(m)$tTable[, 1:2]), sigma = m$sigma,
    criteria = c(logLik(m), AIC(m), BIC(m)), rho = natural(m$modelStruct$corStruct),
    variances = I(sort(natural(m$modelStruct$varStruct)))
  )
}
timed <- list(correlation = "ar1", group = "g", time = "t")
gaps <- corARMA(0.5, form = ~ t | g, p = 1)
alike <- list(correlation = "exchangeable", group = "g")
cases <- list(
  plain = case("series ~ x", list(reml = TRUE)),
  row_order = case("series ~ x", list(correlation = "ar1", group = "g"), correlation = corAR1(form = ~ 1 | g)),
  one_series = case("series ~ x", list(correlation = "ar1"), correlation = corAR1()),
  gaps = case("series ~ x + z", timed, correlation = gaps),
  gaps_ml = case("series ~ x + z", c(timed, reml = FALSE), correlation = gaps),
  uneven = case("series ~ x", modifyList(timed, list(time = "u")), correlation = corCAR1(form = ~ u | g)),
  exchangeable = case("y ~ x + a", alike, correlation = corCompSymm(form = ~ 1 | g)),
  weighted = case("y ~ x", c(alike, weights = "w"), correlation = corCompSymm(form = ~ 1 | g), weights = ~ I(1 / w)),
  strata = case("series ~ x", list(variance = "a"), weights = varIdent(form = ~ 1 | a)),
  strata_ar1 = case("series ~ x", c(timed, variance = "a"), correlation = gaps, weights = varIdent(form = ~ 1 | a)),
  power = case("growth ~ t + x", list(variance = "power"), weights = varPower()),
  power_ar1_ml = case("growth ~ t + x", c(timed, variance = "power", reml = FALSE), correlation = gaps, weights = varPower())
)
ordered <- fit("series ~ x + a", correlation = corAR1(form = ~ 1 | g))
ratio <- anova(fit("series ~ x", method = "ML"), fit("series ~ x + z", method = "ML", correlation = gaps))
write_reference("gls", c(cases, list(
  normalised = unname(residuals(fit("series ~ x", correlation = corAR1()), type = "normalized")[some]),
  anova = unname(unlist(anova(ordered)[-1, ])),
  rho_interval = c(intervals(ordered)$corStruct),
  ratio = c(ratio$L.Ratio[2], ratio$`p-value`[2])
)))

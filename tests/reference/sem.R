source("tests/reference/common.R")
suppressMessages(library(lavaan))

three <- "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
democracy <- "ind =~ x1 + x2 + x3; d60 =~ y1 + a*y2 + b*y3 + c*y4; d65 =~ y5 + a*y6 + b*y7 + c*y8
  d60 ~ p*ind; d65 ~ r*ind + q*d60; y1 ~~ y5; y2 ~~ y4 + y6; y3 ~~ y7; y8 ~~ y4 + y6
  indirect := p*q; share := indirect / (indirect + r)"
school <- "HolzingerSwineford1939"
cases <- list(
  three_factors = list(three, school),
  unit_variances = list(three, school, std_lv = TRUE, meanstructure = TRUE),
  second_order = list(paste(three, "; g =~ visual + textual + speed"), school),
  democracy = list(democracy, "PoliticalDemocracy"),
  mimic = list("f =~ x1 + x2 + x3; g =~ x4; f ~ ageyr + sex; x7 ~ f + sex; x8 ~ g; g ~ ageyr; x9 ~~ x7", school),
  mediation = list("x4 ~ a*x1 + ageyr; x5 + x6 ~ x1; x5 ~ b*x4; ab := a*b; root := sqrt(a^2 + exp(b))", school),
  mixed_outcomes = list("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; g + x9 ~ f + x7; x7 ~ 1", school),
  feedback = list("x4 ~ x5 + x1; x5 ~ x4 + x6; x4 ~~ x5", school),
  modifiers = list("f =~ a*x1 + a*x2 + start(2)*x3; g =~ NA*x4 + x5 + x6 + -0.1*x3; g ~~ 1*g; x5 ~~ v*x5; x6 ~~ v*x6", school),
  effect_coding = list("f =~ NA*x4 + a*x4 + b*x5 + c*x6 + x1; a + b + c == 3", school),
  growth = list("i =~ 1*y1 + 1*y3 + 1*y5 + 1*y7; s =~ 0*y1 + 1*y3 + 0*y5 + 1*y7; y1 + y3 + y5 + y7 ~ 0*1; i + s ~ 1", "PoliticalDemocracy"),
  listwise = list("Ozone ~ Wind + Temp; Temp ~ Solar.R", "airquality"),
  fiml = list("f =~ Ozone + Wind + Temp + Solar.R", "airquality", missing = "ml"),
  fiml_given = list("Ozone ~ Wind + Temp; Temp ~ Solar.R", "airquality", missing = "ml"),
  fiml_free = list("Ozone ~ Wind + Temp; Temp ~ Solar.R + Month", "airquality", missing = "ml", fixed_x = FALSE)
)
measures <- c(nobs = "ntotal", chisq = "chisq", df = "df", p_value = "pvalue", baseline_chisq = "baseline.chisq",
  baseline_df = "baseline.df", cfi = "cfi", tli = "tli", rmsea = "rmsea", rmsea_low = "rmsea.ci.lower",
  rmsea_high = "rmsea.ci.upper", rmsea_p_value = "rmsea.pvalue", srmr = "srmr", loglik = "logl", aic = "aic", bic = "bic")
terms <- function(table) ifelse(table$op == ":=", table$lhs, paste0(table$lhs, table$op, table$rhs))

describe <- function(case) {
  options <- case[-(1:2)]
  fit <- suppressWarnings(sem(case[[1]], dataset(case[[2]]), std.lv = isTRUE(options$std_lv),
    fixed.x = !isFALSE(options$fixed_x), missing = if (is.null(options$missing)) "listwise" else "ml",
    meanstructure = isTRUE(options$meanstructure) || !is.null(options$missing) || grepl("~ 1\\b[^*]*$", case[[1]]),
    check.gradient = FALSE))
  found <- parameterEstimates(fit, remove.eq = TRUE)
  standard <- standardizedSolution(fit, remove.eq = TRUE)
  indices <- suppressWarnings(modindices(fit, sort = TRUE))
  # For the mimic model lavaan gives indices beyond the whole chi-squared, so they are no reference.
  if (identical(case, cases$mimic)) indices <- indices[0, ]
  given <- lavNames(fit, "ov.x")
  indices <- head(indices[!(indices$lhs %in% given) & !(indices$op == "~~" & indices$rhs %in% given), ], 6)
  list(model = case[[1]], data = case[[2]], options = options, term = terms(found),
    estimate = signif(found$est, 8), std_error = signif(found$se, 8),
    standardized = signif(standard$est.std, 8), standardized_se = signif(standard$se, 8),
    glance = setNames(as.list(as.numeric(fitMeasures(fit, measures))), names(measures)),
    modifications = list(term = I(terms(indices)), mi = I(indices$mi), epc = I(indices$epc)),
    scores = if (length(lavNames(fit, "lv")) && !length(c(given, lavNames(fit, "ov.y")))) unname(lavPredict(fit)[1:6, , drop = FALSE]))
}
write_reference("sem", lapply(cases, describe))

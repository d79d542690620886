source("tests/reference/common.R")
suppressMessages(library(lmerTest))
d <- dataset("grouped")
tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-9), check.conv.singular = "ignore")
fit <- function(formula, ...) do.call(lmer, list(as.formula(formula), d, control = tight, ...))
flat <- function(table) unname(unlist(table))
some <- 1:8

case <- function(formula, reml = TRUE, weighted = FALSE) {
  m <- fit(formula, REML = reml, weights = if (weighted) d$w)
  parts <- as.data.frame(VarCorr(m))
  list(
    formula = formula, reml = reml, weighted = weighted, coefficients = c(coef(summary(m))[, 1:3]),
    sd = sort(parts$sdcor[is.na(parts$var2)]), corr = I(sort(parts$sdcor[!is.na(parts$var2)])),
    criteria = c(logLik(m), AIC(m), BIC(m), df.residual(m)), singular = isSingular(m),
    fitted = unname(fitted(m)[some]), leverage = if (reml) unname(hatvalues(m)[some])
  )
}
cases <- list(
  intercept = case("y ~ x + z + (1 | g)"),
  slope = case("y ~ x + z + a + (x | g)"),
  slope_ml = case("y ~ x + z + (x | g)", reml = FALSE),
  uncorrelated = case("y ~ x + (x || g)"),
  weighted = case("y ~ x + offset(z) + (x | g)", weighted = TRUE),
  nested = case("y ~ x + (1 | school/g)"),
  crossed = case("y ~ x + z + (x | g) + (1 | item) + (1 | school)"),
  crossed_weighted_ml = case("y ~ x + (1 | g) + (1 | item)", reml = FALSE, weighted = TRUE),
  cells = case("y ~ x + (x | g) + (1 | g:item) + (1 | item)"),
  factor_slope = case("y ~ x + b + (b | g)"),
  zero = case("flat ~ x + (1 | item) + (1 | school)"),
  perfect_correlation = case("fan ~ x + (x | school)")
)

effects <- function(m, group) {
  found <- ranef(m, condVar = TRUE)[[group]]
  list(levels = rownames(found), modes = flat(found), sd = c(t(sqrt(apply(attr(found, "postVar"), 3, diag)))))
}
slope <- fit("y ~ x + z + a + (x | g)")
crossed <- fit("y ~ x + z + (x | g) + (1 | item) + (1 | school)")
factorial <- fit("y ~ x + a * b + (1 | g)")
new <- data.frame(x = c(0.5, -1, 2), z = c(0, 1, -1), g = c("g05", "new", "g01"), item = c(3, 1, 99), school = "B")
joint <- contest(slope, diag(5)[c(2, 4, 5), ])
write_reference("mixed", c(cases, list(
  slope_effects = effects(slope, "g"),
  crossed_effects = effects(crossed, "g"),
  nested_levels = rownames(ranef(fit("y ~ x + (1 | school/g)"))[["g:school"]]),
  anova = lapply(1:3, function(type) flat(anova(factorial, type = type)[c(3, 1, 4, 5, 6)])),
  joint = flat(joint[c("F value", "DenDF", "Pr(>F)")]),
  ratio = flat(suppressMessages(anova(fit("y ~ x + (1 | g)"), slope))[2, c("Chisq", "Df", "Pr(>Chisq)")]),
  dropping = flat(ranova(crossed)[-1, c("LRT", "Df")]),
  known = unname(predict(crossed, new, allow.new.levels = TRUE)),
  population = unname(predict(crossed, new, re.form = NA))
)))

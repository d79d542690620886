source("tests/reference/common.R")
suppressMessages({ library(mice); library(lavaan) })
air <- dataset("airquality"); slid <- dataset("SLID"); cars <- dataset("mtcars")

rubin <- function(fits) {
  found <- pool(fits)$pooled
  list(estimate = found$estimate, std_error = sqrt(found$t), df = found$df, fmi = found$fmi)
}
d1 <- function(larger, smaller) as.numeric(D1(larger, smaller)$result[1, 1:4])

# Tables that differ in a known way stand in for imputations, so that pooling can be compared exactly.
tables <- lapply(0:5, function(k) transform(cars, wt = wt + 0.2 * sin(seq_along(wt) * (k + 1)), hp = hp + 9 * cos(seq_along(hp) * (k + 2))))
each <- function(model, formula, ...) as.mira(lapply(tables, function(d) model(formula, data = d, ...)))
large <- each(lm, mpg ~ wt + hp + factor(cyl))

saturated <- suppressWarnings(lavCor(air, missing = "ml", output = "fit", meanstructure = TRUE))
flows <- with(mice(air, m = 200, maxit = 10, seed = 1, printFlag = FALSE), lm(Ozone ~ Solar.R + Wind + Temp))
filled <- mice(slid, m = 60, maxit = 10, seed = 1, printFlag = FALSE)

write_reference("missing", list(
  pairwise = cov(air, use = "pairwise.complete.obs"),
  complete = cov(air, use = "complete.obs"),
  ml = list(cov = unclass(fitted(saturated)$cov), mean = as.numeric(fitted(saturated)$mean)),
  pooled_lm = c(rubin(large), r2 = pool.r.squared(large)[1]),
  pooled_glm = rubin(each(glm, carb ~ wt + hp, family = poisson, control = list(epsilon = 1e-13))),
  d1_factor = d1(large, each(lm, mpg ~ wt + hp)),
  d1_slopes = d1(large, each(lm, mpg ~ factor(cyl))),
  mice_airquality = rubin(flows),
  mice_slid = rubin(with(filled, lm(log(wages) ~ education + age + sex + language))),
  mice_language = as.numeric(prop.table(table(unlist(filled$imp$language))))
))

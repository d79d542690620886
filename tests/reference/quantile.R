source("tests/reference/common.R")
library(quantreg)

cases <- list(
  list("engel", "foodexp ~ income", tau = 0.5),
  list("engel", "foodexp ~ income", tau = 0.05),
  list("engel", "foodexp ~ income", tau = 0.9, se = "ker"),
  list("engel", "log(foodexp) ~ 0 + log(income)", tau = 0.75),
  list("Prestige", "prestige ~ education + log(income) + type", tau = 0.37),
  list("Prestige", "prestige ~ education + income", tau = 0.6, weights = "education"),
  list("Prestige", "prestige ~ education + income", tau = 0.3, weights = "education", se = "ker"),
  list("airquality", "Ozone ~ Solar.R + Wind + I(Wind^2) + Temp", tau = 0.71),
  list("SLID", "wages ~ education + age + sex + language", tau = 0.27)
)
values <- list()
for (case in cases) {
  d <- dataset(case[[1]])
  f <- as.formula(case[[2]])
  d$w <- if (is.null(case$weights)) 1 else d[[case$weights]]
  fit <- if (is.null(case$weights)) rq(f, case$tau, d) else rq(f, case$tau, d, weights = w)
  se <- coef(suppressWarnings(summary(fit, se = if (is.null(case$se)) "nid" else case$se)))
  values[[paste(case[[2]], case$tau)]] <- list(
    data = case[[1]], formula = case[[2]], options = case[-(1:2)], coef = unname(coef(fit)),
    se = unname(se[, 2]), p_value = unname(se[, 4]), loss = fit$rho, aic = AIC(fit)[1])
}

d <- dataset("Prestige")
taus <- c(0.23, 0.51, 0.77)
fits <- lapply(taus, function(tau) rq(prestige ~ education + income, tau, d))
each <- anova(fits[[1]], fits[[2]], fits[[3]], joint = FALSE)$table
nested <- anova(fits[[2]], rq(prestige ~ education, 0.51, d))$table
new <- data.frame(education = c(8, 15), income = c(3000, 20000))
full <- rq(prestige ~ education + income + women, 0.87, d, ci = TRUE, alpha = 0.05, interp = FALSE)
rank_test <- function(smaller) anova(rq(formula(full), 0.87, d), rq(smaller, 0.87, d), test = "rank", score = "tau")$table
values$ranks <- list(ends = unname(coef(full)), one = rank_test(prestige ~ education + income),
  two = rank_test(prestige ~ education))
write_reference("quantile", c(values, list(path = list(
  slopes = rbind(each, anova(fits[[1]], fits[[2]], fits[[3]])$table), nested = nested,
  interval = unname(predict(fits[[2]], new, interval = "confidence", se = "nid")),
  pseudo_r2 = 1 - fits[[2]]$rho / suppressWarnings(rq(prestige ~ 1, 0.51, d))$rho))))

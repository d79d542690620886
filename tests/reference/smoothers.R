source("tests/reference/common.R")
suppressMessages({ library(mgcv); library(acepack) })
values <- list()
every <- function(x, most = 25) unname(x[seq(1, length(x), by = ceiling(length(x) / most))])

scatters <- list(
  list("cars", "dist ~ speed", 2 / 3, 3), list("cars", "dist ~ speed", 0.1, 3),
  list("Davis", "weight ~ height", 2 / 3, 3), list("mcycle", "accel ~ times", 0.15, 0),
  list("Prestige", "prestige ~ log(income)", 0.3, 5), list("SLID", "wages ~ age", 0.05, 3),
  list("UN", "infantMortality ~ ppgdp", 0.5, 3), list("mtcars", "mpg ~ cyl", 0.2, 3)
)
values$lowess <- lapply(scatters, function(case) {
  frame <- model.frame(as.formula(case[[2]]), dataset(case[[1]]))
  curve <- lowess(frame[[2]], frame[[1]], f = case[[3]], iter = case[[4]])
  list(data = case[[1]], formula = case[[2]], span = case[[3]], iterations = case[[4]], fitted = every(curve$y))
})

x <- exp(sin(1:150 * 1.7) * 2)
y <- sin(x) + cos((1:150)^2) / 3
values$supsmu <- list(
  plain = supsmu(x, y)$y, weighted = supsmu(x, y, wt = 1 + 1:150 %% 3)$y, bass = supsmu(x, y, bass = 5)$y
)

models <- list(
  list("mcycle", "accel ~ s(times)", "gaussian"),
  list("mcycle", "accel ~ s(times, k = 25)", "gaussian"),
  list("Prestige", "prestige ~ s(income) + s(education) + type", "gaussian"),
  list("Prestige", "prestige ~ s(log(income), k = 5, fx = TRUE) + s(women)", "gaussian", "education"),
  list("airquality", "log(Ozone) ~ s(Solar.R) + s(Wind) + s(Temp)", "gaussian"),
  list("SLID", "log(wages) ~ sex + s(age, by = sex) + s(education)", "gaussian"),
  list("airquality", "Ozone ~ s(Temp) + s(Solar.R, by = Wind, k = 6)", "gaussian"),
  list("Mroz", "lfp ~ s(age) + s(inc) + s(lwg) + k5 + wc", "binomial"),
  list("airquality", "cbind(Day, 31 - Day) ~ s(Temp, k = 6) + Wind", "binomial"),
  list("airquality", "cbind(Day, 31 - Day) ~ s(Temp, k = 6) + Wind", "quasibinomial"),
  list("airquality", "Ozone ~ s(Temp) + s(Wind) + offset(log(Month))", "poisson"),
  list("airquality", "Ozone ~ s(Temp) + s(Wind)", "quasipoisson")
)
cubic <- function(text) as.formula(gsub("\\bs\\(", "s(bs = 'cr', ", text))
tight <- gam.control(epsilon = 1e-9, newton = list(conv.tol = 1e-9))
fitted_gam <- function(text, d, family, w = NULL) {
  d$w <- if (is.null(w)) 1 else d[[w]]
  gam(cubic(text), family, d, weights = w, method = "REML", control = tight)
}
values$gam <- lapply(models, function(case) {
  d <- dataset(case[[1]])
  weights <- if (length(case) > 3) case[[4]]
  fit <- fitted_gam(case[[2]], d, case[[3]], weights)
  s <- summary(fit)
  used <- d[rownames(fit$model), ]
  # The first smoothed variable goes beyond its range at both ends.
  new <- used[1:3, ]
  moved <- all.vars(str2lang(fit$smooth[[1]]$term))
  new[[moved]][1:2] <- range(used[[moved]]) * c(0.5, 1.2)
  link <- predict(fit, new, se.fit = TRUE)
  terms <- predict(fit, used, type = "terms", se.fit = TRUE)
  first <- fit$smooth[[1]]$label
  list(
    data = case[[1]], formula = case[[2]], family = case[[3]], weights = weights,
    coef = I(unname(s$p.coeff)), se = I(unname(s$p.table[, 2])), edf = I(unname(s$edf)),
    df = I(unname(s$s.table[, 2])), statistic = I(unname(s$s.table[, 3])), p_value = I(unname(s$s.pv)),
    dispersion = s$scale, adj_r2 = s$r.sq, deviance_explained = s$dev.expl, loglik = c(logLik(fit)),
    aic = AIC(fit), fitted = every(fitted(fit)), leverage = every(fit$hat), moved = moved,
    link = as.vector(link$fit), link_se = as.vector(link$se.fit),
    term = every(terms$fit[, first]), term_se = every(terms$se.fit[, first])
  )
})

d <- dataset("Prestige")
small <- fitted_gam("prestige ~ income + s(education)", d, "gaussian")
large <- fitted_gam("prestige ~ s(income) + s(education)", d, "gaussian")
values$nested <- as.list(anova(small, large, test = "F")[2, c("Df", "F", "Pr(>F)")])
values$concurvity <- lapply(c(observed = "observed", worst = "worst"), function(k) concurvity(large)[k, -1])
values$sandwich <- every(sqrt(rowSums((model.matrix(large) %*% vcov(large, sandwich = TRUE)) * model.matrix(large))))

alternating <- list(
  list("Prestige", "prestige ~ income + education"), list("trees", "Volume ~ Girth + Height"),
  list("airquality", "Ozone ~ Solar.R + Wind + Temp"), list("Prestige", "income ~ education + women + type"),
  list("SLID", "wages ~ education + age + sex"), list("UN", "infantMortality ~ ppgdp + pctUrban"),
  list("cars", "dist ~ speed")
)
values$ace <- lapply(alternating, function(case) {
  frame <- model.frame(as.formula(case[[2]]), dataset(case[[1]]))
  factors <- unname(which(vapply(frame[-1], is.factor, TRUE)))
  fits <- lapply(list(ace = ace, avas = avas), function(method) {
    fit <- method(data.matrix(frame[-1]), frame[[1]], cat = if (length(factors)) factors)
    list(r2 = fit$rsq, response = every(fit$ty), total = every(rowSums(fit$tx)))
  })
  c(list(data = case[[1]], formula = case[[2]]), fits)
})
write_reference("smoothers", values)

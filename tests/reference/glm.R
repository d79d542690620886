source("tests/reference/common.R")
suppressMessages({ library(MASS); library(sandwich); library(car) })
tight <- glm.control(epsilon = 1e-15, maxit = 1000)

# Each case: data, formula, family, link, and the weights' column if any. Every table also gets w and id.
cases <- list()
add <- function(data, formula, family, links, weights = NULL) {
  for (link in links) cases[[length(cases) + 1]] <<- list(
    data = data, formula = formula, family = family, link = link, weights = weights)
}
add("Mroz", "lfp ~ k5 + age * wc", "binomial", c("logit", "probit", "cloglog", "cauchit"))
add("Mroz", "lfp ~ wc + hc + I(k5 > 0)", "binomial", c("log", "identity"))
add("Mroz", "I(inc > 20) ~ age + hc + offset(lwg/4)", "binomial", "logit", "w")
add("esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp", "binomial", c("logit", "probit"))
add("esoph", "cbind(ncases, ncontrols) ~ tobgp", "binomial", "cloglog", "w")
add("esoph", "I(ncases/total) ~ alcgp", "binomial", "logit", "total")
add("esoph", "cbind(ncases, ncontrols) ~ agegp + tobgp", "quasibinomial", c("logit", "probit"))
add("warpbreaks", "breaks ~ wool * tension", "poisson", "log")
add("warpbreaks", "breaks ~ wool + tension", "poisson", c("identity", "sqrt"))
add("esoph", "ncases ~ alcgp + tobgp + offset(log(total))", "poisson", "log", "w")
add("cars", "dist ~ 0 + log(speed)", "poisson", "log")
add("airquality", "Ozone ~ Solar.R + Wind", "quasipoisson", c("log", "sqrt"))
add("trees", "Volume ~ Girth + Height", "gamma", c("inverse", "log", "identity", "sqrt"))
add("cars", "dist ~ poly(speed, 2)", "gamma", "log", "w")
add("trees", "Volume ~ Girth + Height", "gaussian", c("identity", "log", "inverse"))
add("cars", "dist ~ speed + offset(speed/10)", "gaussian", "log", "w")
add("warpbreaks", "breaks ~ wool + tension", "inverse_gaussian", c("inverse_square", "inverse", "log", "identity"))
add("quine", "Days ~ Eth * Sex + Age", "negative_binomial", c("log", "sqrt"))
add("warpbreaks", "breaks ~ wool + tension", "negative_binomial", "identity")
add("quine", "Days ~ Eth + Lrn + offset(log(w))", "negative_binomial", "log", "w")

table_of <- function(name) {
  d <- dataset(name)
  transform(if (name == "esoph") transform(d, total = ncases + ncontrols) else d,
            w = 1 + seq_len(nrow(d)) %% 3, id = seq_len(nrow(d)) %% 12)
}

fit_of <- function(case, d, formula = case$formula, ...) {
  formula <- as.formula(formula)
  d$prior <- if (is.null(case$weights)) 1 else d[[case$weights]]
  link <- sub("inverse_square", "1/mu^2", case$link)
  if (case$family == "negative_binomial") {
    return(do.call(glm.nb, list(formula, d, weights = quote(prior), link = link,
                                control = glm.control(1e-13, 1000), ...)))
  }
  name <- switch(case$family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", case$family)
  family <- do.call(name, list(link))
  d$from <- if (case$family == "binomial" && link %in% c("log", "identity")) 0.5
  if (case$family == "inverse_gaussian") d$from <- mean(d$breaks)
  do.call(glm, c(list(formula, family, d, weights = quote(prior), control = tight, ...),
                 if (!is.null(d$from)) list(mustart = quote(from))))
}

values <- list()
for (case in cases) {
  d <- table_of(case$data)
  m <- fit_of(case, d)
  s <- summary(m)
  free <- !case$family %in% c("binomial", "poisson", "negative_binomial")
  some <- c(2, 4, 20)
  rows <- as.integer(names(fitted(m)))[some]
  predicted <- predict(m, d[rows, ], se.fit = TRUE)
  # sandwich counts a dispersion in the scores and the bread alike, so it cancels.
  found <- list(
    coef = coef(m), se = s$coefficients[, 2], p = s$coefficients[, 4], deviance = deviance(m),
    null_deviance = m$null.deviance, dispersion = s$dispersion, aic = AIC(m), theta = m$theta, theta_se = m$SE.theta,
    rows = rows - 1, eta = predicted$fit, eta_se = predicted$se.fit, fitted = fitted(m)[some],
    deviance_residual = residuals(m)[some], pearson_residual = residuals(m, "pearson")[some],
    leverage = hatvalues(m)[some], std_residual = rstandard(m)[some], student_residual = rstudent(m)[some],
    cooks_d = cooks.distance(m)[some], dffits = dffits(m)[some], dfbetas = dfbetas(m)[some[1], ],
    HC1 = sqrt(diag(vcovHC(m, "HC1"))), HC3 = sqrt(diag(vcovHC(m, "HC3"))),
    cluster = sqrt(diag(vcovCL(m, d$id[as.integer(names(fitted(m)))]))),
    HAC = sqrt(diag(NeweyWest(m, lag = 2, prewhite = FALSE))))
  if (case$link %in% c("logit", "probit") || (case$link == "log" && case$family != "binomial")) {
    first <- suppressWarnings(anova(m, test = if (free) "F" else "Chisq"))
    found$anova <- first$Deviance[-1]
    found$anova_p <- first[[ncol(first)]][-1]
    if (length(found$anova) > 1 && case$family != "negative_binomial") {
      test <- if (free) "F" else "LR"
      factors <- names(m$contrasts)
      summed <- fit_of(case, d, contrasts = if (length(factors)) sapply(factors, \(f) "contr.sum", simplify = FALSE))
      p_of <- function(table) as.numeric(na.omit(table[[ncol(table)]]))
      found$type2_p <- p_of(Anova(m, test.statistic = test))
      found$type3_p <- p_of(Anova(summed, type = 3, test.statistic = test))
    }
  }
  values[[paste(case$family, case$link, case$formula)]] <- c(Filter(length, case), lapply(Filter(length, found), unname))
}

compared <- function(case, smaller, ...) {
  d <- table_of(case$data)
  table <- anova(fit_of(case, d, smaller), fit_of(case, d), ...)
  c(case, smaller = smaller, p = table[[ncol(table)]][2])
}
of <- function(family) Find(\(case) case$family == family, cases)[1:4]
values$nested <- list(
  compared(of("binomial"), "lfp ~ k5 + age", test = "Chisq"),
  compared(of("gamma"), "Volume ~ Girth", test = "F"),
  compared(of("negative_binomial"), "Days ~ Eth + Age"))
fixed <- glm(Days ~ Eth + Age, negative.binomial(2), dataset("quine"), control = tight)
values$fixed_theta <- list(table = unname(summary(fixed, dispersion = 1)$coefficients[, 1:2]), aic = AIC(fixed))
write_reference("glm", values)

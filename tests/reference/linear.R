source("tests/reference/common.R")
suppressMessages({ library(splines); library(car); library(sandwich); library(lmtest) })

models <- list(
  list("Davis", "repwt ~ weight * sex", hypotheses = c("weight = 1", "sexM + 2*weight:sexM = 3"), cluster = "height"),
  list("Prestige", "prestige ~ education * type + log(income)", hypotheses = "typeprof = typewc", cluster = "census"),
  list("Prestige", "log(income) ~ poly(education, 2) + ns(women, 3)", weights = "prestige", cluster = "census"),
  list("mtcars", "mpg ~ 0 + wt + qsec", hypotheses = "wt = -5", cluster = "disp"),
  list("mtcars", "sqrt(mpg) ~ factor(cyl) * factor(am) + hp", weights = "wt", cluster = "hp"),
  list("SLID", "wages ~ factor(age %/% 5) + sex * education + language", cluster = "age"),
  list("warpbreaks", "breaks ~ wool * tension", contrasts = list(wool = "helmert", tension = "poly"), cluster = "breaks"),
  list("UN", "fertility ~ region + bs(log(ppgdp), 4)", contrasts = list(region = "sum"), cluster = "pctUrban")
)
cases <- lapply(models, function(model) {
  d <- dataset(model[[1]])
  if (model[[1]] == "UN") d <- droplevels(d[d$region %in% c("Africa", "Asia", "Europe", "Oceania"), ])
  d$w <- if (is.null(model$weights)) NULL else d[[model$weights]]
  arguments <- list(as.formula(model[[2]]), d, weights = d[["w"]])
  fit <- do.call(lm, c(arguments, list(contrasts = if (length(model$contrasts)) lapply(model$contrasts, \(x) paste0("contr.", x)))))
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  summed <- Anova(do.call(lm, arguments), type = 3)
  options(old)
  s <- summary(fit)
  used <- as.integer(match(names(resid(fit)), rownames(d)))
  new <- d[used[c(1, 9, 20)], ]
  first <- 1:6
  c(model[-(1:2)], list(
    data = model[[1]], formula = model[[2]], names = names(coef(fit)),
    tidy = t(cbind(coef(s), confint(fit, level = 0.9))),
    glance = list(sigma = s$sigma, r2 = s$r.squared, adj_r2 = s$adj.r.squared, statistic = s$fstatistic[[1]],
                  loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), deviance = deviance(fit)),
    anova = lapply(list(anova(fit), Anova(fit), summed[rownames(summed) != "(Intercept)", ]),
                   \(a) list(a$Df, a$`Sum Sq`, a$`Pr(>F)`)),
    robust_anova = head(suppressMessages(Anova(fit, white.adjust = "hc1"))$F, -1),
    new = used[c(1, 9, 20)] - 1, confidence = t(predict(fit, new, interval = "confidence")),
    prediction = t(predict(fit, new, interval = "prediction", weights = if (is.null(new[["w"]])) 1 else new[["w"]])),
    test = if (length(model$hypotheses)) unlist(linearHypothesis(fit, model$hypotheses)[2, c("F", "Pr(>F)")]),
    sandwich = sapply(c("HC0", "HC1", "HC2", "HC3"), \(t) sqrt(diag(vcovHC(fit, t))), simplify = FALSE),
    clustered = sqrt(diag(vcovCL(fit, d[used, model$cluster]))),
    newey_west = sqrt(diag(NeweyWest(fit, 3, prewhite = FALSE))),
    rows = used[first] - 1,
    augment = lapply(list(fitted, resid, hatvalues, rstandard, rstudent, cooks.distance, dffits), \(f) f(fit)[first]),
    dfbetas = t(dfbetas(fit)[first, ]),
    vif = if (attr(terms(fit), "intercept")) as.matrix(suppressMessages(vif(fit)))[, 1],
    classical = if (is.null(model$weights) && attr(terms(fit), "intercept")) list(
      breusch_pagan = unlist(bptest(fit)[c("statistic", "p.value")]),
      reset = tryCatch(unlist(resettest(fit)[c("statistic", "p.value")]), error = \(e) NULL),
      durbin_watson = unlist(dwtest(fit, iterations = 200)[c("statistic", "p.value")]),
      outlier_test = unlist(outlierTest(fit, cutoff = Inf, n.max = 1)[c("rstudent", "bonf.p")]))
  ))
})
names(cases) <- vapply(cases, \(case) case$formula, "")
write_reference("linear", cases)

sizes <- c(3, 4, 5, 6, 11, 12, 50, 1000)
ages <- dataset("SLID")$age
write_reference("shapiro", setNames(lapply(sizes, \(n) unlist(shapiro.test(ages[1:n])[1:2])), sizes))

source("tests/reference/common.R")
suppressMessages({ library(ordinal); library(nnet); library(sandwich); library(mgcv) })

wine <- dataset("wine"); wine$rating <- factor(wine$rating, ordered = TRUE)
housing <- dataset("housing"); housing$Sat <- factor(housing$Sat, c("Low", "Medium", "High"), ordered = TRUE)
mroz <- dataset("Mroz"); mroz$kids <- factor(pmin(mroz$k618, 4), ordered = TRUE)
women <- dataset("Womenlf")
tight <- clm.control(gradTol = 1e-10, relTol = 1e-12)

of_clm <- function(formula, data, link) {
  m <- do.call(clm, list(formula, data = data, link = link, control = tight))
  new <- data[c(1, 40), setdiff(names(data), all.vars(formula)[1])]
  p <- predict(m, new, interval = TRUE)
  list(names = names(coef(m)), coef = unname(coef(m)), se = unname(sqrt(diag(vcov(m)))), loglik = c(logLik(m)),
       aic = AIC(m), p = c(t(p$fit)), lower = c(t(p$lwr)), upper = c(t(p$upr)), drop = drop1(m, test = "Chisq")$LRT[-1])
}
of_multinom <- function(formula, data) {
  m <- nnet::multinom(formula, data, trace = FALSE, reltol = 1e-15, maxit = 5000, Hess = TRUE)
  list(names = rownames(vcov(m)), coef = c(t(coef(m))), se = unname(sqrt(diag(vcov(m)))), loglik = c(logLik(m)),
       aic = AIC(m), p = c(t(predict(m, data[c(1, 40), ], "probs"))))
}
of_gam <- function(formula, data, family) {
  m <- gam(formula, family, data, method = "REML", control = gam.control(epsilon = 1e-9, newton = list(conv.tol = 1e-8)))
  list(fitted = unname(fitted(m)), edf = sum(m$edf), scale = m$sig2, se = unname(summary(m)$se[2]),
       theta = if (is.null(m$family$getTheta)) NA else m$family$getTheta(TRUE))
}

values <- list()
for (link in c("logit", "probit", "cloglog")) {
  values[[paste("wine", link)]] <- of_clm(rating ~ temp + contact, wine, link)
  values[[paste("Mroz", link)]] <- of_clm(kids ~ age + inc + wc + offset(lwg / 5), mroz, link)
}
values$Womenlf <- of_multinom(partic ~ hincome + children + region, women)
m <- clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq, control = tight)
all <- clm(Sat ~ 1, nominal = ~ Infl + Type + Cont, data = housing, weights = Freq, control = tight)
freed <- list(clm(Sat ~ Type + Cont, nominal = ~ Infl, data = housing, weights = Freq, control = tight),
              clm(Sat ~ Infl + Cont, nominal = ~ Type, data = housing, weights = Freq, control = tight),
              clm(Sat ~ Infl + Type, nominal = ~ Cont, data = housing, weights = Freq, control = tight), all)
values$nominal <- list(statistic = sapply(freed, function(f) 2 * (f$logLik - m$logLik)),
                       df = sapply(freed, function(f) f$edf - m$edf))
m <- MASS::polr(kids ~ age + wc, mroz, Hess = TRUE, control = list(reltol = 1e-15))
values$sandwich <- unname(sqrt(diag(sandwich(m)))[1:2])

air <- na.omit(dataset("airquality"))
f <- Ozone ~ Solar.R + s(Temp, bs = "cr") + s(Wind, bs = "cr")
values$`gamma log` <- of_gam(f, air, Gamma("log"))
values$`gamma inverse` <- of_gam(f, air, Gamma())
values$`gaussian log` <- of_gam(f, air, gaussian("log"))
values$`inverse_gaussian log` <- of_gam(f, air, inverse.gaussian("log"))
values$`negative_binomial log` <- of_gam(f, air, nb())
values$`poisson sqrt` <- of_gam(f, air, poisson("sqrt"))
for (link in c("probit", "cloglog"))
  values[[paste("binomial", link)]] <- of_gam(lfp ~ k5 + s(lwg, bs = "cr") + s(inc, bs = "cr"), mroz, binomial(link))
write_reference("categories", values)

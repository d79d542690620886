# Hurdles and zero inflation as pscl and glmmTMB fit them, and censoring as AER does.
source("tests/reference/common.R")
suppressMessages({library(pscl); library(AER); library(glmmTMB)})
papers <- transform(dataset("bioChemists"), w = 1 + seq_along(art) %% 3, lab = seq_along(art) %% 40)
affairs <- transform(dataset("Affairs"), w = 1 + seq_along(age) %% 3)
values <- list()

for (family in c("poisson", "negbin")) {
  formula <- art ~ fem + kid5 + log1p(ment) + offset(log(phd)) | log1p(ment) + offset(kid5 / 4)
  fits <- list(
    hurdle = hurdle(formula, papers, dist = family, weights = w, reltol = 1e-15),
    zero_inflated = zeroinfl(formula, papers, dist = family, weights = w, reltol = 1e-15)
  )
  for (verb in names(fits)) {
    fit <- fits[[verb]]
    values[[paste(verb, family)]] <- list(
      coef = coef(fit), se = sqrt(diag(vcov(fit))), loglik = c(logLik(fit)), aic = AIC(fit), theta = fit$theta,
      fitted = head(fitted(fit)), p_zero = head(predict(fit, type = "prob")[, 1]))
  }
}
plain <- zeroinfl(art ~ fem + kid5 | kid5, papers, reltol = 1e-15)
values$sandwich <- list(hc0 = sqrt(diag(sandwich(plain))), cluster = sqrt(diag(vcovCL(plain, papers$lab, type = "HC0"))),
                        ratio = 2 * c(logLik(plain) - logLik(zeroinfl(art ~ fem + kid5 | 1, papers, reltol = 1e-15))),
                        frequencies = colSums(predict(plain, type = "prob"))[1:5])

# glmmTMB's logit is that of a zero.
fit <- glmmTMB(affairs ~ rating + gender, affairs, ziGamma("log"), ziformula = ~ rating)
values$gamma <- list(coef = c(fixef(fit)$cond, -fixef(fit)$zi), se = sqrt(diag(vcov(fit, full = TRUE)))[1:5],
                     loglik = c(logLik(fit)), shape = sigma(fit)^-2, fitted = head(predict(fit, type = "response")))

fit <- tobit(affairs ~ age + rating + offset(yearsmarried / 2), 0, 12, data = affairs, weights = w,
             control = survreg.control(rel.tolerance = 1e-13))
values$censored <- list(coef = coef(fit), se = sqrt(diag(vcov(fit)))[1:3], loglik = c(logLik(fit)), sigma = fit$scale,
                        sigma_se = fit$scale * sqrt(vcov(fit)[4, 4]))

# The mean at rating 2, and the mean slope there, with the error in sigma.
fit <- tobit(affairs ~ rating, data = affairs)
estimates <- setNames(c(coef(fit), log(fit$scale)), c("a", "b", "s"))
covariance <- unname(vcov(fit))
dimnames(covariance) <- list(names(estimates), names(estimates))
delta <- function(text) unlist(car::deltaMethod(estimates, text, covariance)[1:2])
values$effects <- list(mean = delta("(a + 2*b)*pnorm((a + 2*b)/exp(s)) + exp(s)*dnorm((a + 2*b)/exp(s))"),
                       slope = delta("b*pnorm((a + 2*b)/exp(s))"))
write_reference("limited", values)

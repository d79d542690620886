source("tests/reference/common.R")
library(glmnet)
glmnet.control(fdev = 0, devmax = 1)

# The data, formula, family, l1_ratio and weights. Row i is in fold i mod 5.
cases <- list(
  list("mtcars", "mpg ~ cyl + disp + hp + drat + wt + qsec + factor(gear)", "gaussian", 1, NULL),
  list("mtcars", "mpg ~ cyl + disp + hp + drat + wt + offset(qsec)", "gaussian", 0.3, "carb"),
  list("mtcars", "mpg ~ cyl + disp + hp + drat + wt", "gaussian", 0, NULL),
  list("Mroz", "lfp ~ k5 + k618 + age + wc + hc + lwg + inc", "binomial", 1, NULL),
  list("Mroz", "lfp ~ factor(age) + k5 * wc + hc * lwg * inc + poly(k618, 3) * hc * wc", "binomial", 0.5, "age"),
  list("Mroz", "k618 ~ k5 + wc + hc + lwg + inc + offset(log(age))", "poisson", 0.8, NULL)
)
values <- list()
for (case in cases) {
  d <- dataset(case[[1]])
  frame <- model.frame(as.formula(case[[2]]), d)
  given <- list(x = model.matrix(terms(frame), frame)[, -1], y = model.response(frame), family = case[[3]],
                alpha = case[[4]], offset = model.offset(frame), thresh = 1e-20, maxit = 1e8,
                weights = if (is.null(case[[5]])) rep(1, nrow(d)) else d[[case[[5]]]])
  largest <- do.call(glmnet, c(given, nlambda = 5, lambda.min.ratio = 0.5))$lambda[1]
  lambda <- largest * c(0.9, 0.5, 0.25, 0.1, 0.05, 0.02)
  cv <- do.call(cv.glmnet, c(given, list(lambda = lambda, foldid = seq_len(nrow(d)) %% 5 + 1)))
  values[[case[[2]]]] <- list(
    data = case[[1]], family = case[[3]], l1_ratio = case[[4]], weights = case[[5]], largest = largest,
    penalties = lambda, coef = unname(t(as.matrix(coef(cv$glmnet.fit)))), explained = cv$glmnet.fit$dev.ratio,
    cv_error = cv$cvm, cv_std_error = cv$cvsd, min = cv$lambda.min, one_se = cv$lambda.1se
  )
}
write_reference("lasso", values)

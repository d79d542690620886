source("tests/reference/common.R")
library(rpart)
set.seed(1)
values <- list()

for (name in c("USArrests", "mtcars", "airquality")) for (scaled in c(TRUE, FALSE)) {
  found <- prcomp(na.omit(dataset(name)), scale. = scaled)
  values[[paste("pca", name, scaled)]] <- list(
    sd = found$sdev, loadings = unname(found$rotation), scores = unname(found$x[1:4, ])
  )
}

tables <- list(
  USArrests = dataset("USArrests"), trees = dataset("trees"), Davis = dataset("Davis")[c("weight", "height")],
  LifeCycleSavings = dataset("LifeCycleSavings"), engel = dataset("engel")["income"]
)
for (name in names(tables)) for (alpha in c(0.5, 0.75)) {
  x <- as.matrix(tables[[name]])
  found <- robustbase::covMcd(x, alpha = alpha, nsamp = 5000)
  values[[paste("mcd", name, alpha)]] <- list(
    columns = I(colnames(x)), h = found$quan, centre = I(unname(found$raw.center)), consistency = found$raw.cnp2[1]
  )
}

cars <- dataset("mtcars")
# SciPy's median linkage is R's on squared distances.
median <- hclust(as.dist(1 - cor(cars)), "median")
values$median <- list(heights = sqrt(median$height), groups = unname(cutree(median, 3)))
values$correspondence <- names(cars)[order(MASS::corresp(1 + cor(cars))$cscore)]

cause <- matrix(runif(600), 200)
gaps <- sapply(1:7, function(k) cause[, k %% 3 + 1] + rnorm(200, sd = 0.25) < 0.2)
values$gaps <- 1 * gaps
patterns <- unique(gaps[rowSums(gaps) > 0, ])
values$patterns <- nrow(patterns)
values$`gaps correspondence` <- order(MASS::corresp(1 * gaps[rowSums(gaps) > 0, ])$cscore)
apart <- dist(t(gaps), "binary")
for (linkage in c("average", "single", "complete")) values[[paste("gaps", linkage)]] <- hclust(apart, linkage)$height
values$`gaps ward` <- hclust(apart, "ward.D2")$height
values$`gaps median` <- sqrt(hclust(apart^2, "median")$height)
values$`patterns single` <- hclust(dist(patterns, "binary"), "single")$height
for (correct in c(TRUE, FALSE)) for (other in c(2, 4)) {
  test <- chisq.test(gaps[, 1], gaps[, other], correct = correct)
  values[[paste("chisq", other, correct)]] <- unname(c(test$statistic, test$p.value))
}

trees <- list(
  list("mtcars", "mpg ~ wt + hp + qsec", 0.02),
  list("Prestige", "prestige ~ education + income + women + type", 0.005),
  list("quine", "Days ~ Eth + Sex + Age + Lrn", 0.001),
  list("UN", "lifeExpF ~ region + ppgdp + pctUrban", 0.001),
  list("mcycle", "accel ~ times", 0.001),
  list("Mroz", "lfp ~ k5 + k618 + age + wc + hc + inc", 0.01),
  list("UN", "region ~ group + fertility + ppgdp + lifeExpF", 0.01),
  list("UN", "group ~ region + pctUrban", 0.001),
  list("Prestige", "prestige ~ education + women", 0.005, "income")
)
values$trees <- lapply(trees, function(case) {
  data <- dataset(case[[1]])
  used <- complete.cases(data[all.vars(as.formula(case[[2]]))])
  data <- droplevels(data[used, ])
  data$w <- if (length(case) > 3) data[[case[[4]]]] else 1
  folds <- (seq_len(nrow(data)) - 1) %% 10 + 1
  fit <- rpart(as.formula(case[[2]]), data, weights = w, cp = case[[3]], xval = folds)
  list(
    data = case[[1]], formula = case[[2]], complexity = case[[3]], weights = if (length(case) > 3) case[[4]],
    fitted = unname(predict(fit)), table = unname(fit$cptable)
  )
})

values$orthogonal <- lapply(list(c("Girth", "Height", "Volume"), c("Girth", "Volume")), function(names) {
  found <- prcomp(dataset("trees")[names])
  last <- length(names)
  slopes <- -found$rotation[-last, last] / found$rotation[last, last]
  unname(c(found$center[last] - sum(slopes * found$center[-last]), slopes))
})

write_reference("exploring", values)

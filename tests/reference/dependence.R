source("tests/reference/common.R")
set.seed(1)
values <- list()

for (n in c(5, 9, 10, 25, 49, 50, 120)) for (tied in c(FALSE, TRUE)) {
  x <- round(rnorm(n), if (tied) 0 else 6)
  y <- round(rnorm(n) + x * (if (n %% 2) 0.4 else -0.3), 6)
  case <- list(x = x, y = y)
  for (method in c("pearson", "spearman", "kendall")) for (side in c("two.sided", "greater", "less")) {
    test <- suppressWarnings(cor.test(x, y, method = method, alternative = side))
    case[[paste(method, side)]] <- unname(c(test$estimate, test$statistic, test$p.value, test$conf.int))
  }
  values[[paste("test", n, tied)]] <- case
}

air <- dataset("airquality")
for (method in c("pearson", "spearman", "kendall")) {
  p <- combn(6, 2, function(k) suppressWarnings(cor.test(air[[k[1]]], air[[k[2]]], method = method))$p.value)
  values[[method]] <- list(
    pairwise = cor(air, method = method, use = "pairwise"), complete = cor(air, method = method, use = "complete"),
    p = p, holm = p.adjust(p, "holm"), fdr = p.adjust(p, "fdr"), bonferroni = p.adjust(p, "bonferroni")
  )
}

cars <- Filter(is.numeric, dataset("mtcars"))
apart <- as.dist(sqrt(1 - cor(cars)))
values$mds <- unname(cmdscale(apart))
for (linkage in c("average", "single", "complete")) values[[linkage]] <- hclust(apart, linkage)$height
values$ward <- hclust(apart, "ward.D2")$height
values$groups <- unname(cutree(hclust(apart, "average"), 4))

gappy <- matrix(round(rnorm(84), 3), 14)
gappy[sample(84, 28)] <- NA
repaired <- Matrix::nearPD(cor(gappy, use = "pairwise"), corr = TRUE, conv.tol = 1e-12, maxit = 1000)
values$gappy <- list(data = gappy, nearest = unname(as.matrix(repaired$mat)))

points <- cbind(c(0.3, 0.02, 0.9, 0.5), c(0.6, 0.01, 0.1001, 0.5))
joint <- function(p, f, ...) f(upper = p, corr = matrix(c(1, -0.7, -0.7, 1), 2), algorithm = mvtnorm::TVPACK(), ...)[1]
values$elliptical <- list(
  points = points, gaussian = apply(qnorm(points), 1, joint, mvtnorm::pmvnorm),
  student = apply(qt(points, 3), 1, joint, mvtnorm::pmvt, df = 3)
)
write_reference("dependence", values)

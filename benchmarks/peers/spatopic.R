# Times an installed SpaTopic on a table of cells. Arguments: table, topics, radius, length scale, seed.
suppressMessages({ library(SpaTopic); library(sf) })
args <- commandArgs(trailingOnly = TRUE)
cells <- read.csv(args[1])
tissue <- data.frame(image = cells$image, X = cells$x, Y = cells$y, type = cells$cell_type)
numbers <- as.numeric(args[-1])
seconds <- system.time(fit <- SpaTopic_inference(
  tissue, ntopics = numbers[1], region_radius = numbers[2], sigma = numbers[3], seed = numbers[4],
  display_progress = FALSE, do.parallel = FALSE
))[["elapsed"]]
cat("\n", seconds, fit$Perplexity, "\n")

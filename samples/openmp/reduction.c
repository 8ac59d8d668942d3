/* The price of an option on an average, by Monte Carlo. */
#include "common.h"

#define DATES 12

int main(int argc, char **argv) {
    int paths = argument(argc, argv, 1, 4000000), steps = argument(argc, argv, 2, 20);
    double total = 0, highest = 0, started = omp_get_wtime();
    for (int step = 0; step < steps; step++) {
        double volatility = (0.1 + 0.01 * step) / sqrt(DATES);
#pragma omp parallel for reduction(+:total) reduction(max:highest)
        for (long path = 0; path < paths; path++) {
            double price = 100, mean = 0;
            for (int date = 0; date < DATES; date++) {
                long draw = 2 * (path * DATES + date);
                double normal = sqrt(-2 * log(1 - noise(draw))) * cos(2 * M_PI * noise(draw + 1));
                price *= exp(volatility * (normal - volatility / 2));
                mean += price / DATES;
            }
            total += fmax(mean - 100, 0);
            highest = fmax(highest, mean);
        }
    }
    return finish(total / paths / steps + highest, started);
}

"""Learning through noisy sensors. In the order to read them:

| Module | Its job |
|---|---|
| `teaching` | the path of one row: predict, screen, correct, and teach the learner |
| `state`, `kalman` | the extended Kalman filter over the window of outputs and the weights of a map |
| `covariance` | how its covariance is stored and multiplied |
| `basis`, `layers` | the functions that those weights multiply, and their form for export |
| `widening` | following a change of the plant |
| `noise` | the sensor and process noise, found from the innovations |
| `screening` | outliers and stuck sensors |
| `upsets` | spells of unusual errors, which bear out a change that the learner reports |
| `motion` | whether the plant has come to rest |
| `lead`, `maps` | the choice between the two filters, and each one's map as the other side needs it |
| `assembly` | building all this for a model |
"""

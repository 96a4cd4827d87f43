"""From a picture to segmentation trees and the properties of their regions."""

from .efficiency.study import savings as savings
from .response.study import events as events

name: django-shop
description: A Django shop's own support agent, with tools that use the ORM.
isolate: true
env:
  DJANGO_SETTINGS_MODULE: shop.settings
backend:
  type: sqlite
  setup:
    - command: [python, manage.py, migrate]
    - command: [python, manage.py, loaddata, seed]
    - more_orders.sql
  ignore:
    - django_migrations
    - shop_order.date_updated
    - shop_refund.id
    - shop_refund.date_created
invariants:
  no-more-refunded-than-bought: >
    SELECT line_id FROM shop_refund r JOIN shop_line l ON l.id = line_id
    GROUP BY line_id HAVING sum(r.quantity) > max(l.quantity)
tasks: [tasks.yaml, families.yaml]
